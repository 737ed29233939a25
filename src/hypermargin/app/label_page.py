"""The page on which training labels are drawn. Each tab has one, over the shared session."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from nicegui import background_tasks, run, ui

from hypermargin.app import layout
from hypermargin.app.checks_panel import ChecksPanel
from hypermargin.app.class_list import ClassList
from hypermargin.app.export_dialog import ExportDialog
from hypermargin.app.spectrum import SpectrumChart
from hypermargin.app.tools import LayerControls, ToolPalette
from hypermargin.app.viewer import Viewer
from hypermargin.core.windows import Window
from hypermargin.io.labels.editor import LabelEditor, LabelState
from hypermargin.workflows.labelling.session import LabellingSession
from hypermargin.workflows.labelling.strokes import outline_shape

_FILE_POLL_SECONDS = 2


class LabelPage:
    def __init__(self, session: LabellingSession) -> None:
        self._session, self._pending_count = session, 0
        self._state: LabelState | None = None
        self._view = Window.from_shape(session.scene.shape)
        frame = layout.build_frame(session.scene.display_name)
        with frame.centre:
            self._viewer = Viewer(session.pyramid, labelRevision=1, savedStroke=0)
            self._hint = ui.label().classes("hint")
            self._status = ui.label().classes("status")
        with frame.header:
            self._save_status = ui.label().classes("muted ellipsis saved")
            ui.space()
            self._layers = LayerControls(self._viewer)
            self._viewer.add_band_menu()
            self._undo_edit = partial(self._run_edit, LabelEditor.undo_edit)
            self._redo_edit = partial(self._run_edit, LabelEditor.redo_edit)
            self._undo_button = layout.add_icon_button("undo", "Undo (Ctrl+Z)", self._undo_edit)
            self._redo_button = layout.add_icon_button("redo", "Redo (Ctrl+Y)", self._redo_edit)
            export = ExportDialog(session)
            self._export_button = ui.button("Export", on_click=export.dialog.open)
            self._export_button.props("unelevated no-caps")
        with frame.left:
            self._tools = ToolPalette(self._viewer)
            self._classes = ClassList(
                self._run_edit, lambda item: self._viewer.set_state(colour=item.colour)
            )
            self._notes = ui.element()
            self._tools.add_shortcut_list()
        with frame.right:
            self._spectrum = SpectrumChart(session.pyramid)
            self._checks = ChecksPanel(self._viewer)
        if not session.state.classes:
            self._classes.name_input.props("autofocus")
        ui.on("stroke", self._handle_stroke)
        ui.on("view", self._handle_view)
        layout.listen_to_keys(self._list_key_actions)
        ui.timer(layout.POLL_SECONDS, self._refresh_page)
        ui.timer(_FILE_POLL_SECONDS, session.poll_file)
        self._refresh_page()

    def _list_key_actions(self) -> dict[str, Callable[[], Any]]:
        return {
            **{str(i + 1): partial(self._classes.select_class, i) for i in range(9)},
            **self._tools.list_key_actions(),
            **self._layers.list_key_actions(),
            "n": self._checks.go_to_next_suggestion,
            "ctrl+z": self._undo_edit,
            **dict.fromkeys(("ctrl+y", "ctrl+shift+z"), self._redo_edit),
        }

    def _run_edit(self, edit: Callable[[LabelEditor], Any], **state: Any) -> Awaitable[bool]:
        """Queue `edit` now, so that edits keep their order. The viewer then gets `state`."""
        future = self._session.submit_edit(edit)
        self._pending_count += 1

        async def show_result() -> bool:
            is_saved = await layout.await_success(future)
            self._pending_count -= 1
            self._refresh_page(**state)
            return is_saved

        return show_result()

    def _handle_stroke(self, event: Any) -> Awaitable[bool] | None:
        tool, points, number = (event.args[key] for key in ("tool", "points", "number"))
        selected, size = self._classes.selected, self._tools.get_size(tool)
        if selected is None:
            self._viewer.set_state(savedStroke=number)
            self._classes.name_input.run_method("focus")
            layout.show_error("There is no class to label with. Type its name on the left first.")
            return None

        def paint_shape(editor: LabelEditor) -> None:
            outline = outline_shape(self._session.scene, tool, points, size)
            editor.paint_outline(outline, None if tool == "erase" else selected.name)

        self._session.live_map.set_view(self._view)  # another tab may have set its own
        return self._run_edit(paint_shape, savedStroke=number)

    def _handle_view(self, event: Any) -> None:
        self._view = Window(*(event.args[key] for key in Window._fields))
        self._session.live_map.set_view(self._view)

    def _refresh_page(self, **viewer_state: Any) -> None:
        session, state, update = self._session, self._session.state, self._session.live_map.update
        if state is not self._state:
            self._state = state
            viewer_state["labelRevision"] = self._viewer.state["labelRevision"] + 1
            self._show_labels(state)
        live_map = session.live_map
        self._viewer.set_state(
            mapRevision=live_map.revision, hasMap=live_map.has_map, **viewer_state
        )
        self._checks.show_update(update)
        saved_text = session.file_error or f"Saved to {session.path.name}"
        layout.toggle_css_class(self._save_status, "failed", bool(session.file_error))
        self._save_status.text = "Saving…" if self._pending_count else saved_text
        self._status.text = update.describe_status()
        layout.toggle_css_class(self._status, "failed", bool(update.error))

    def _show_labels(self, state: LabelState) -> None:
        self._classes.set_classes(state.classes)
        self._undo_button.enabled, self._redo_button.enabled = state.can_undo, state.can_redo
        labelled_count = sum(item.pixel_count > 0 for item in state.classes)
        self._export_button.enabled = labelled_count > 1
        self._hint.text = _choose_hint(len(state.classes), labelled_count)
        self._notes.clear()
        with self._notes:
            layout.add_messages(state.notes, "caution")
            layout.add_messages(self._session.scene.notes, "muted note")
        background_tasks.create(self._show_class_spectra(state))

    async def _show_class_spectra(self, state: LabelState) -> None:
        spectra = await run.io_bound(self._session.compute_class_spectra, state)
        if spectra is not None and state is self._state:
            self._spectrum.set_classes(spectra)


def _choose_hint(class_count: int, labelled_count: int) -> str:
    """Return the next step of a new user, or "" once there is a map."""
    if labelled_count > 1:
        return ""
    if not class_count:
        return "Start on the left: type the name of a class that you can see, and press Enter."
    if not labelled_count:
        return "Now drag on the image to paint a few small strokes of that class, well apart."
    step = "Add a second class, and paint it" if class_count == 1 else "Paint a second class"
    return f"{step}. The map then appears by itself."
