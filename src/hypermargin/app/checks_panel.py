"""The side panel of the accuracy estimate, doubtful labels and suggestions."""

import operator
from typing import Any

from nicegui import ui

from hypermargin.app.layout import add_heading, add_headline, add_messages, toggle_css_class
from hypermargin.app.viewer import Viewer, make_marker
from hypermargin.core.formatting import pluralize
from hypermargin.report.scene.tables import Summary, list_cautions
from hypermargin.workflows.labelling.live_map import LiveUpdate
from hypermargin.workflows.scene.summary import describe_label_audit

_MAX_CONTRADICTED_COUNT = 10


class ChecksPanel:
    """Shows the latest results. They are dimmed while newer labels are being checked."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer, self._container = viewer, ui.element().classes("checks")
        self._summary: Summary | None = None
        self._suggestions: list[list[int]] = []
        self._shown_results: Any = None
        self._next_index = 0

    def show_update(self, update: LiveUpdate) -> None:
        results = update, update.suggestions is None, update.error
        if self._shown_results and all(
            map(operator.is_, results, self._shown_results, strict=True)
        ):
            return
        self._shown_results = results
        is_pending = update.labels is not None and update.suggestions is None and not update.error
        toggle_css_class(self._container, "outdated", is_pending)
        if not is_pending or self._summary is None:
            self._summary, self._next_index = update.summary, 0
            self._suggestions = [] if update.suggestions is None else update.suggestions.tolist()
            self._build_panel(is_pending)

    def go_to_next_suggestion(self) -> None:
        if self._suggestions:
            self._go_to_suggestion(self._next_index % len(self._suggestions))

    def _go_to_suggestion(self, index: int) -> None:
        self._next_index = index + 1
        self._viewer.go_to_pixel(*self._suggestions[index])

    def _build_panel(self, is_pending: bool) -> None:
        summary = self._summary
        areas = summary["audit"]["contradicted"] if summary else []
        markers = [
            make_marker(row, col, "suggestion", i)
            for i, (row, col) in enumerate(self._suggestions, 1)
        ]
        markers += [make_marker(area["row"], area["column"], "doubtful", "?") for area in areas]
        self._viewer.set_state(markers=markers)
        self._container.clear()
        with self._container:
            add_heading("Accuracy")
            if summary is None:
                text = "Estimating…" if is_pending else "It is estimated once there is a map."
                ui.label(text).classes("muted")
                return
            add_headline(summary, 1)
            if summary["accuracy_source"] == "none":
                ui.label("For an estimate, label each class in two separate places.").classes(
                    "muted"
                )
            listed = describe_label_audit(summary["audit"] | {"inseparable_pairs": []})
            listed.append(summary["accuracy_method"])
            add_messages((text for text in list_cautions(summary) if text not in listed), "caution")
            add_heading("Label here next")
            with ui.row().classes("suggestions"):
                for index in range(len(self._suggestions)):
                    button = ui.button(str(index + 1)).props("outline round dense")
                    button.on_click(lambda index=index: self._go_to_suggestion(index))
            add_heading("Doubtful labels")
            for area in areas[:_MAX_CONTRADICTED_COUNT]:
                self._add_contradicted_area(area)
            if not areas:
                ui.label("None so far.").classes("muted")
            elif len(areas) > _MAX_CONTRADICTED_COUNT:
                ui.label(f"And {len(areas) - _MAX_CONTRADICTED_COUNT:,} more.").classes("muted")

    def _add_contradicted_area(self, area: Summary) -> None:
        size = pluralize(area["pixels"], "pixel")
        text = f"{area['class']} looks like {area['predicted_class']} ({size})"
        button = ui.button(
            text, on_click=lambda: self._viewer.go_to_pixel(area["row"], area["column"])
        )
        button.props("flat dense no-caps align=left").classes("doubtful-label")
