"""The page that steps through the points of `sample`. It shows neither the map nor the strata."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import numpy as np
from nicegui import background_tasks, ui

from hypermargin.app import layout
from hypermargin.app.spectrum import SpectrumChart
from hypermargin.app.viewer import Viewer, make_marker
from hypermargin.report.scene import tables
from hypermargin.workflows.labelling.review import ReviewSession

_POINT_ZOOM = 3.5


class ReviewPage:
    def __init__(self, session: ReviewSession) -> None:
        self._session, self._pending_count = session, 0
        self._features: Any = None
        self._names: list[str] = []
        self._index = next((i for i, answer in enumerate(session.editor.answers) if not answer), 0)
        frame = layout.build_frame(session.scene.display_name)
        with frame.centre:
            self._viewer = Viewer(session.pyramid)
        with frame.header:
            self._save_status = ui.label().classes("muted ellipsis saved")
            ui.space()
            self._viewer.add_band_menu()
            ui.button("Assess", on_click=self._show_assessment).props("unelevated no-caps")
        with frame.left:
            self._build_controls()
        with frame.right:
            self._spectrum = SpectrumChart(session.pyramid)
            layout.add_messages(session.scene.notes, "muted note")
        self._dialog = ui.dialog()
        layout.listen_to_keys(self._list_key_actions)
        ui.timer(layout.POLL_SECONDS, self._refresh_page)
        self._refresh_page()
        self._go_to_point(self._index, _POINT_ZOOM)
        if all(session.editor.answers):
            ui.timer(0, self._show_assessment, once=True)

    def _build_controls(self) -> None:
        with ui.row().classes("steps"):
            layout.add_icon_button("chevron_left", "Previous point", partial(self._step_point, -1))
            self._title = ui.label().classes("heading point-title")
            layout.add_icon_button("chevron_right", "Next point", partial(self._step_point, 1))
        self._bar = ui.linear_progress(show_value=False)
        self._count_label = ui.label().classes("muted")
        self._question = ui.label()
        self._choices = ui.element().classes("classes")
        self._other = ui.input("Another class", placeholder="Type a name, then Enter")
        self._other.props("dense outlined maxlength=80")
        self._other.on("keydown.enter", lambda: self._answer_point(self._other.value))
        ui.button("Clear this point", on_click=partial(self._answer_point, "")).props(
            "flat no-caps"
        )
        ui.label(
            "Keys: 1 to 9 answer, the arrows step, and Delete clears. The map is hidden, so that "
            "it cannot sway you. Skipping hard points biases the result."
        ).classes("muted")

    def _list_key_actions(self) -> dict[str, Callable[[], Any]]:
        if self._dialog.value:
            return {}
        return {
            **{str(i): partial(self._answer_point, x) for i, x in enumerate(self._names[:9], 1)},
            "arrowleft": partial(self._step_point, -1),
            "arrowright": partial(self._step_point, 1),
            **dict.fromkeys(("delete", "backspace"), partial(self._answer_point, "")),
        }

    def _step_point(self, step: int) -> None:
        self._go_to_point((self._index + step) % len(self._answers))

    def _go_to_point(self, index: int, min_zoom: float = -20) -> None:
        self._index, (row, col) = index, self._session.editor.positions[index].tolist()
        self._title.text = f"Point {index + 1:,} of {len(self._answers):,}"
        if self._session.editor.is_in_scene[index]:
            self._question.text = "What covers the marked pixel?"
            self._viewer.set_state(markers=[make_marker(row, col, "sample")])
            self._viewer.go_to_pixel(row, col, min_zoom)
            background_tasks.create(self._spectrum.show_pixel(row, col))
        else:
            self._question.text = "This point is outside the scene. Check it elsewhere."
            self._viewer.set_state(markers=[])
        self._highlight_answer()

    def _answer_point(self, name: str) -> Awaitable[None]:
        """Queue the answer and move on at once, so that fast typing answers successive points."""
        index, self._other.value = self._index, ""
        future, was_complete = self._session.submit_answer(index, name), all(self._answers)
        self._answers[index] = name.strip()
        self._pending_count += 1
        order = np.roll(np.arange(len(self._answers)), -index).tolist()
        self._go_to_point(next((i for i in order if not self._answers[i]), index))

        async def show_result() -> None:
            is_saved = await layout.await_success(future)
            self._pending_count -= 1
            self._features = None
            self._refresh_page()
            if not is_saved:
                self._go_to_point(index)
            elif all(self._answers) and not (was_complete or self._pending_count):
                await self._show_assessment()

        return show_result()

    def _refresh_page(self) -> None:
        editor, saved_text = self._session.editor, f"Saved to {self._session.path.name}"
        self._save_status.text = "Saving…" if self._pending_count else saved_text
        if self._pending_count or editor.features is self._features:
            return
        self._features, self._answers = editor.features, editor.answers
        count = sum(map(bool, self._answers))
        self._bar.value, self._count_label.text = count / len(self._answers), f"{count:,} filled in"
        if (names := self._session.list_class_names()) != self._names:
            self._names = names
            self._choices.clear()
            with self._choices:
                self._rows = [self._add_choice(index, name) for index, name in enumerate(names)]
        self._highlight_answer()

    def _add_choice(self, index: int, name: str) -> ui.element:
        with ui.element().classes("class-row").on("click", lambda: self._answer_point(name)) as row:
            ui.label(str(index + 1) if index < 9 else "").classes("swatch")
            ui.label(name).classes("name ellipsis")
        return row

    def _highlight_answer(self) -> None:
        answer = self._answers[self._index].casefold()
        for name, row in zip(self._names, self._rows, strict=True):
            layout.toggle_css_class(row, "selected", name.casefold() == answer)

    async def _show_assessment(self) -> None:
        if not await layout.await_success(future := self._session.submit_assessment()):
            return
        summary = future.result().summary()
        header, rows = tables.make_class_table(
            summary, [key for key in tables.SUMMARY_COLUMNS if key != "value"]
        )
        self._dialog.clear()
        with self._dialog, ui.card().classes("dialog assessment"):
            layout.add_heading("The map's accuracy and areas")
            with ui.row():
                layout.add_headline(summary)
            layout.add_messages(tables.list_cautions(summary), "caution")
            with ui.grid(columns=f"repeat({len(header)}, auto)").classes("table"):
                layout.add_messages(header, "heading")
                layout.add_messages((cell for row in rows for cell in row), "cell")
            texts = summary["accuracy_scope"], summary["accuracy_method"], *summary["notes"]
            layout.add_messages(texts, "muted")
            ui.button("Close", on_click=self._dialog.close).props("flat no-caps")
        self._dialog.open()
