"""The dialog that runs `classify` on the saved labels, and links to its outputs."""

from nicegui import ui

from hypermargin.app.layout import (
    add_heading,
    add_headline,
    add_messages,
    await_success,
    show_error,
)
from hypermargin.core.errors import InputError
from hypermargin.report.scene.tables import list_cautions
from hypermargin.workflows.labelling.session import LabellingSession
from hypermargin.workflows.scene.result import MapResult


class ExportDialog:
    def __init__(self, session: LabellingSession) -> None:
        self._session, self._progress = session, ("", 0, 1)
        with ui.dialog() as self.dialog, ui.card().classes("dialog"):
            add_heading("Export the map, the model and the report")
            self._stem = ui.input("Name", value=f"{session.path.stem}_map")
            directory = session.path.parent.absolute()
            ui.label(f"The files end in .tif, .hm and .html, in {directory}").classes("muted")
            self._overwrite = ui.checkbox("Replace files of that name")
            self._stage = ui.label().classes("muted")
            self._bar = ui.linear_progress(show_value=False).props("instant-feedback")
            self._results = ui.element().classes("export-results")
            with ui.row().classes("actions"):
                ui.space()
                ui.button("Close", on_click=self.dialog.close).props("flat no-caps")
                self._button = ui.button("Run", on_click=self._run_export)
                self._button.props("unelevated no-caps")
        self._timer = ui.timer(0.1, self._show_progress)
        self._set_running(False)

    async def _run_export(self) -> None:
        try:
            self._check_name(stem := self._stem.value.strip())
        except InputError as error:
            show_error(str(error))
            return
        self._results.clear()
        self._record_progress("Reading", 0, 1)
        self._set_running(True)
        future = self._session.submit_export(stem, self._overwrite.value, self._record_progress)
        if await await_success(future):
            self._show_result(future.result())
        self._set_running(False)

    def _check_name(self, stem: str) -> None:
        for path in self._session.list_export_paths(stem).values():
            if path.exists() and not self._overwrite.value:
                raise InputError(f"{path.name} exists. Change the name, or tick 'Replace files'.")

    def _record_progress(self, stage: str, done: int, total: int) -> None:
        self._progress = stage, done, total

    def _show_progress(self) -> None:
        stage, done, total = self._progress
        self._stage.text, self._bar.value = f"{stage}…", done / max(total, 1)

    def _set_running(self, is_running: bool) -> None:
        self._timer.active = self._bar.visible = self._stage.visible = is_running
        self._button.enabled = not is_running

    def _show_result(self, result: MapResult) -> None:
        with self._results:
            add_headline(summary := result.summary(), 1)
            add_messages(list_cautions(summary), "caution")
            for output_type, path in result.outputs.items():
                link = ui.element("a").props(f"href=exports/{output_type} target=_blank")
                with link:
                    ui.label(f"The {output_type}: {path.name}")
        self.dialog.open()
