"""The frame and the small elements that both pages share. Users' text is only ever set as text."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from nicegui import ui
from nicegui.events import KeyEventArguments

from hypermargin.report.page import ACCENT_COLOUR
from hypermargin.report.scene.tables import Summary, make_headline
from hypermargin.workflows.labelling.live_map import describe_error

POLL_SECONDS = 0.04


class PageFrame(NamedTuple):
    header: ui.element
    left: ui.element
    centre: ui.element
    right: ui.element


def build_frame(scene_name: str) -> PageFrame:
    ui.add_css(Path(__file__).with_name("page.css"))
    ui.colors(primary=ACCENT_COLOUR)
    ui.page_title(f"{scene_name} · hypermargin")
    frame = PageFrame(*(ui.element().classes(name) for name in ("bar", "left", "centre", "right")))
    with frame.header:
        ui.label(scene_name).classes("title ellipsis")
    return frame


def add_heading(text: str) -> None:
    ui.label(text).classes("heading")


def add_icon_button(icon: str, name: str, on_click: Callable[[], Any]) -> ui.button:
    """Add a button whose tooltip and accessible name are `name`."""
    button = ui.button(icon=icon, on_click=on_click).props("flat dense").tooltip(name)
    button.props["aria-label"] = name
    return button


def add_headline(summary: Summary, count: int = 3) -> None:
    """Add the first `count` overall metrics of `summary`."""
    for name, value, detail in make_headline(summary)[:count]:
        with ui.element().classes("metric"):
            ui.label(value).classes("value")
            ui.label(f"{name}; {detail}").classes("muted")


def add_messages(texts: Iterable[str], style: str) -> None:
    for text in texts:
        ui.label(text).classes(style)


def toggle_css_class(element: ui.element, name: str, is_set: bool) -> None:
    if is_set:
        element.classes(add=name)
    else:
        element.classes(remove=name)


def listen_to_keys(get_actions: Callable[[], dict[str, Callable[[], Any]]]) -> None:
    """Run the action of each key press. A name is such as "b", "ctrl+z" or "ctrl+shift+z"."""

    def handle_key(event: KeyEventArguments) -> Any:
        name = event.key.name.lower()
        if (event.modifiers.ctrl and not event.modifiers.alt) or event.modifiers.meta:
            name = f"ctrl+{'shift+' * event.modifiers.shift}{name}"
        action = get_actions().get(name) if event.action.keydown else None
        return action and action()

    ui.keyboard(handle_key, repeating=False, ignore=["input", "textarea"])


def show_error(message: str) -> None:
    ui.notify(message, type="negative", multi_line=True, close_button="Close", timeout=20_000)


async def await_success(future: Future[Any]) -> bool:
    """Wait for `future`, which goes on if the tab closes. Show its error; return if it had none."""
    try:
        await asyncio.shield(asyncio.wrap_future(future))
    except Exception as error:
        show_error(describe_error(error))
        return False
    return True
