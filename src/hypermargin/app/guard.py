"""The access checks on every request and WebSocket of the page."""

import re
import secrets
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")  # a tunnel may change the port
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AccessGuard:
    """Serves `app` under the path ``/token``, and gives it `session` in the request's scope.

    The token is in the path and not in a cookie, which a browser would send to every local port.
    """

    def __init__(self, app: ASGIApp, session: Any) -> None:
        self.app, self.token, self._session = app, secrets.token_hex(24), session

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif self._is_allowed(scope):
            scope = {**scope, "root_path": f"/{self.token}", "labelling": self._session}
            await self.app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        else:
            text = "Forbidden. Open the whole address that hypermargin label printed."
            await PlainTextResponse(text, 403)(scope, receive, send)

    def _is_allowed(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host, token = headers.get("host", ""), scope["path"].removeprefix("/").partition("/")[0]
        return (
            secrets.compare_digest(token.encode(), self.token.encode())
            and bool(_HOST_PATTERN.fullmatch(host))
            and headers.get("origin") in (None, f"http://{host}")
        )
