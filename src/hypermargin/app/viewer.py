"""The Leaflet view of the scene, and the controls of its bands and stretch."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from nicegui import ui

from hypermargin.app.layout import show_error
from hypermargin.workflows.labelling.scene_pyramid import ScenePyramid

_MAX_ZOOM = 6
_DEFAULT_CLIP_PERCENT = 2


class Viewer:
    """Holds the state of ``viewer.js``, and sends it each change."""

    def __init__(self, pyramid: ScenePyramid, **state: Any) -> None:
        self._pyramid, self._client = pyramid, ui.context.client
        self._bands, self._clip_percent = list(pyramid.default_bands), _DEFAULT_CLIP_PERCENT
        rows, cols, _ = pyramid.scene.shape
        self.state: dict[str, Any] = {
            "rows": rows,
            "cols": cols,
            "maxLevel": pyramid.max_level,
            "opacity": 1,
        }
        self.state |= {"tool": "pan", "size": 1, "tileQuery": self._format_tile_query(), **state}
        options = {"minZoom": -pyramid.max_level - 1, "maxZoom": _MAX_ZOOM, "zoomSnap": 0.25}
        options |= dict.fromkeys(("attributionControl", "keyboard", "doubleClickZoom"), False)
        options |= dict.fromkeys(("fadeAnimation", "zoomAnimation", "boxZoom"), False)
        self._map = ui.leaflet(zoom=0, options=options, additional_resources=["viewer.js"])
        self._map.clear_layers()  # the default layer is fetched from the internet
        self._map.classes("viewer").on("init", self._attach_script)
        message = f"A part of {pyramid.scene.name} cannot be read. Check that the file is complete."
        ui.on("tile_error", lambda: show_error(message), throttle=10, trailing_events=False)

    def set_state(self, **values: Any) -> None:
        if changes := {key: value for key, value in values.items() if self.state.get(key) != value}:
            self.state |= changes
            self._send_changes(changes)

    def go_to_pixel(self, row: float, col: float, min_zoom: float = 3) -> None:
        self.state["target"] = {"position": [int(col) + 0.5, int(row) + 0.5], "minZoom": min_zoom}
        self._send_changes({"target": self.state["target"]})

    def add_band_menu(self) -> None:
        """Add the button whose menu chooses the three bands and their stretch."""

        def bind_band(channel: int) -> Callable[[Any], None]:
            def set_band(event: Any) -> None:
                if event.value is not None:
                    self._bands[channel] = event.value
                    self.set_state(tileQuery=self._format_tile_query())

            return set_band

        def set_clip(event: Any) -> None:
            self._clip_percent = event.args
            self.set_state(tileQuery=self._format_tile_query())

        options = dict(enumerate(self._pyramid.describe_bands()))
        button = ui.button("Bands", icon="tune").props("flat dense no-caps")
        with button, ui.menu(), ui.column().classes("menu"):
            for channel, name in enumerate(("Red", "Green", "Blue")):
                value, on_change = self._bands[channel], bind_band(channel)
                ui.select(options, label=name, value=value, on_change=on_change, with_input=True)
            ui.label("Stretch: the percentage clipped at each end").classes("muted")
            slider = ui.slider(min=0, max=20, step=0.5, value=self._clip_percent)
            slider.props("label aria-label=Stretch").on("change", set_clip)

    def _format_tile_query(self) -> str:
        return urlencode({"band": self._bands, "clip": self._clip_percent}, doseq=True)

    def _attach_script(self) -> None:
        self._client.run_javascript(f"void attachViewer({self._map.id}, {json.dumps(self.state)})")

    def _send_changes(self, changes: dict[str, Any]) -> None:
        if self._map.is_initialized:
            self._client.run_javascript(f"viewer.setState({json.dumps(changes)})")


def make_marker(row: float, col: float, kind: str, number: int | str = "") -> dict[str, Any]:
    """Return an item of the state ``markers``. `kind` is its CSS class."""
    return {"position": [float(col), float(row)], "kind": kind, "number": number}
