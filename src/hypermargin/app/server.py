"""The local web server of the page, on a thread of its own."""

import errno
import socket
import threading
from contextvars import copy_context
from functools import cache
from typing import ClassVar

import uvicorn
from fastapi import FastAPI, Request
from nicegui import app, ui

from hypermargin.app.guard import AccessGuard
from hypermargin.app.label_page import LabelPage
from hypermargin.app.review_page import ReviewPage
from hypermargin.app.routes import router
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.workflows.labelling.review import ReviewSession
from hypermargin.workflows.labelling.session import LabellingSession

_RECONNECT_SECONDS = 60


def open_socket(port: int) -> socket.socket:
    """Close any earlier page, and listen on the loopback interface."""
    if PageServer.current is not None:
        PageServer.current.close()
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        raise InputError(
            f"{format_option('port', port)} is in use or reserved. Give another, or omit it."
        ) from error


class PageServer:
    """The running page. NiceGUI's state is global, so a process has one at a time.

    Attributes
    ----------
    url : str
        The page's address, which holds its secret token.
    """

    current: ClassVar[PageServer | None] = None

    def __init__(self, session: LabellingSession | ReviewSession, listener: socket.socket) -> None:
        guard = AccessGuard(_create_app(), session)
        self.session = session
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/{guard.token}/"
        self._server = uvicorn.Server(
            uvicorn.Config(guard, log_config=None, access_log=False, timeout_graceful_shutdown=2)
        )
        self._thread = threading.Thread(
            target=self._server.run, args=[[listener]], daemon=True, context=copy_context()
        )
        self._thread.start()
        PageServer.current = self

    def wait_until_closed(self) -> None:
        """Block until the server stops."""
        while self._thread.is_alive():
            self._thread.join(0.5)  # on Windows, only a timed wait notices Ctrl-C

    def close(self) -> None:
        """Stop the page, after saving any edit that is still queued."""
        self._server.should_exit = True
        self._thread.join()
        self.session.close()


@cache
def _create_app() -> FastAPI:
    @ui.page("/")
    def build_page(request: Request) -> None:
        session = request.scope["labelling"]
        (ReviewPage if isinstance(session, ReviewSession) else LabelPage)(session)

    app.include_router(router)
    parent = FastAPI(openapi_url=None)
    ui.run_with(
        parent,
        title="hypermargin",
        language="en-US",
        reconnect_timeout=_RECONNECT_SECONDS,
        gzip_middleware_factory=None,
        tailwind=False,
        show_welcome_message=False,
    )
    return parent
