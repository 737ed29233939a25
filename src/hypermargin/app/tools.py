"""The controls of the drawing tools and of the map's layers, with their keyboard shortcuts."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nicegui import ui

from hypermargin.app.layout import add_heading
from hypermargin.app.viewer import Viewer
from hypermargin.report.scene.plots import CONFIDENCE_GRADIENT

# Each tool's icon, key and instruction.
_TOOLS = {
    "brush": ("brush", "b", "Drag to label."),
    "polygon": ("pentagon", "p", "Click each corner, then double-click or press Enter."),
    "grow": ("auto_fix_high", "g", "Click a region, to label it up to its edges."),
    "erase": ("backspace", "e", "Drag to remove labels."),
    "pan": ("pan_tool", "h", "Drag to move. With any tool, hold Space."),
}
_LAYER_KEYS = {"map": "m", "confidence": "c", "novelty": "u"}
_OTHER_SHORTCUTS = {
    "1 to 9": "choose a class",
    "B P G E H": "choose a tool",
    "[ ]": "smaller or larger",
    "Space": "hold, and drag to move",
    "Wheel + -": "zoom",
    "M C U": "show or hide a layer",
    "N": "next suggestion",
    "Ctrl+Z Ctrl+Y": "undo, redo",
}
_MAX_BRUSH_SIZE = 40


class ToolPalette:
    def __init__(self, viewer: Viewer) -> None:
        self._viewer, self._buttons = viewer, {}
        add_heading("Tools")
        with ui.row().classes("tools"):
            for tool, (icon, key, _) in _TOOLS.items():
                button = ui.button(icon=icon, on_click=partial(self._select_tool, tool))
                button.props(f"dense unelevated aria-label={tool.title()}")
                self._buttons[tool] = button.tooltip(f"{tool.title()} ({key.upper()})")
        self._instruction = ui.label().classes("muted instruction")
        with ui.row().classes("slider-row") as self._slider_row:
            self._slider_label = ui.label().classes("muted")
            self._size = ui.slider(min=1, max=_MAX_BRUSH_SIZE, value=3)
            self._tolerance = ui.slider(min=0.25, max=4, step=0.25, value=1)
        for name, slider in ("Size", self._size), ("Tolerance", self._tolerance):
            slider.props(f"dense aria-label={name}").on_value_change(self._update_controls)
        self._select_tool("brush")

    def get_size(self, tool: str) -> float:
        """Return the tolerance of a grown region, or else the brush's diameter in pixels."""
        return float(self._get_slider(tool).value or 1)

    def list_key_actions(self) -> dict[str, Callable[[], Any]]:
        actions = {key: partial(self._select_tool, tool) for tool, (_, key, _) in _TOOLS.items()}
        return {**actions, "[": partial(self._step_size, -1), "]": partial(self._step_size, 1)}

    def add_shortcut_list(self) -> None:
        with ui.expansion("Keyboard shortcuts").props("dense"), ui.element().classes("shortcuts"):
            for keys, action in _OTHER_SHORTCUTS.items():
                ui.label(keys)
                ui.label(action).classes("muted")

    def _get_slider(self, tool: str) -> ui.slider:
        return self._tolerance if tool == "grow" else self._size

    def _step_size(self, sign: int) -> None:
        slider = self._get_slider(self._tool)
        value = slider.value + sign * slider.props["step"]
        slider.value = min(max(value, slider.props["min"]), slider.props["max"])

    def _select_tool(self, tool: str) -> None:
        self._tool, self._instruction.text = tool, _TOOLS[tool][2]
        for name, button in self._buttons.items():
            button.props(**{"remove" if name == tool else "add": "flat"})
        self._update_controls()

    def _update_controls(self) -> None:
        tool, size = self._tool, self.get_size(self._tool)
        self._size.visible, self._tolerance.visible = tool in ("brush", "erase"), tool == "grow"
        texts = {"grow": f"Tolerance {size:g}", "polygon": "", "pan": ""}
        self._slider_label.text = texts.get(tool, f"{size:g} px wide")
        self._viewer.set_state(tool=tool, size=self.get_size("brush"))


class LayerControls:
    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._key = ui.element().classes("layer-key")
        options = {"none": "Image", **{name: name.title() for name in _LAYER_KEYS}}
        self._layer = ui.toggle(options, value="map", on_change=self._update_viewer)
        self._layer.props("unelevated no-caps dense padding='2px 10px'")
        self._opacity = ui.slider(
            min=0, max=1, step=0.05, value=0.55, on_change=self._update_viewer
        )
        self._opacity.props("dense aria-label=Opacity").classes("opacity").tooltip("Opacity")
        self._update_viewer()

    def list_key_actions(self) -> dict[str, Callable[[], Any]]:
        return {key: partial(self._toggle_layer, name) for name, key in _LAYER_KEYS.items()}

    def _toggle_layer(self, name: str) -> None:
        self._layer.value = "none" if self._layer.value == name else name

    def _update_viewer(self) -> None:
        layer = self._layer.value
        self._viewer.set_state(layer="" if layer == "none" else layer, opacity=self._opacity.value)
        self._key.clear()
        with self._key:
            if layer == "confidence":
                ui.label("0%")
                gradient = f"linear-gradient(to right, {CONFIDENCE_GRADIENT})"
                ui.element().classes("ramp").style["background"] = gradient
                ui.label("100%")
            elif layer == "novelty":
                ui.label("Like the labels")
                ui.element().classes("ramp novelty")
                ui.label("Unknown")
