"""The list of classes: choosing, adding, renaming, recolouring and deleting them."""

from collections.abc import Awaitable, Callable
from typing import Any

from nicegui import ui

from hypermargin.app.layout import add_heading, add_icon_button, toggle_css_class
from hypermargin.io.labels.editor import LabelClass, LabelEditor
from hypermargin.io.legend import PALETTE

type EditRunner = Callable[[Callable[[LabelEditor], Any]], Awaitable[bool]]


class ClassList:
    """Shows the classes. `run_edit` saves an edit, shows its result and returns if it succeeded."""

    def __init__(self, run_edit: EditRunner, on_select: Callable[[LabelClass], None]) -> None:
        self._run_edit, self._on_select = run_edit, on_select
        self._classes: list[LabelClass] = []
        self._count_labels: list[ui.label] = []
        self._rows: list[ui.element] = []
        self.selected: LabelClass | None = None
        add_heading("Classes and their pixels")
        self._list = ui.element().classes("classes")
        self.name_input = ui.input("New class", placeholder="Type a name, then Enter")
        self.name_input.props("dense outlined maxlength=80").on("keydown.enter", self._add_class)
        with self.name_input.add_slot("append"):
            add_icon_button("add", "Add the class", self._add_class)
        self._dialog = ui.dialog()

    def set_classes(self, classes: list[LabelClass]) -> None:
        """Show `classes`. The selection stays on its class, or else on its position."""
        old_classes, self._classes = self._classes, classes
        if [item[:3] for item in classes] != [item[:3] for item in old_classes]:
            self._build_rows()
        for label, item in zip(self._count_labels, classes, strict=True):
            label.text = f"{item.pixel_count:,}"
        names, index = [item.name for item in classes], 0
        if self.selected is not None:
            name = self.selected.name
            index = names.index(name) if name in names else old_classes.index(self.selected)
        self.selected = None
        self.select_class(min(index, len(classes) - 1))

    def select_class(self, index: int) -> None:
        if 0 <= index < len(self._classes):
            self.selected = self._classes[index]
            for row_index, row in enumerate(self._rows):
                toggle_css_class(row, "selected", row_index == index)
            self._on_select(self.selected)

    def _build_rows(self) -> None:
        self._rows, self._count_labels = [], []
        self._list.clear()
        with self._list:
            for index, item in enumerate(self._classes):
                self._build_row(index, item)

    def _build_row(self, index: int, item: LabelClass) -> None:
        with ui.element().classes("class-row").on("click", lambda: self.select_class(index)) as row:
            swatch = ui.label(str(index + 1) if index < 9 else "").classes("swatch")
            swatch.style["background"] = item.colour
            ui.label(item.title).classes("name ellipsis").props["title"] = item.title
            self._count_labels.append(ui.label().classes("count muted"))
            add_icon_button("edit", "Edit the class", lambda: self._open_dialog(item))
        self._rows.append(row)

    async def _add_class(self) -> None:
        name, self.name_input.value = self.name_input.value, ""
        if await self._run_edit(lambda editor: editor.add_class(name)):
            self.select_class(len(self._classes) - 1)
        elif not self.name_input.value:
            self.name_input.value = name

    def _open_dialog(self, item: LabelClass) -> None:
        async def close_after(edit: Callable[[LabelEditor], Any]) -> None:
            if await self._run_edit(edit):
                self._dialog.close()

        async def save_class() -> None:
            values = item.name, name.value, colour.value
            await close_after(lambda editor: editor.change_class(*values))

        self._dialog.clear()
        with self._dialog, ui.card().classes("dialog"):
            name = ui.input("Name", value=item.name).props("autofocus maxlength=80")
            name.props["hint"] = "Another class's name merges the two."
            name.on("keydown.enter", save_class)
            colour = ui.color_input("Colour", value=item.colour, preview=True)
            colour.picker.q_color.props("no-header no-footer default-view=palette")
            colour.picker.q_color.props["palette"] = PALETTE
            with ui.row().classes("actions"):
                ui.button(
                    "Delete with its labels",
                    color="negative",
                    on_click=lambda: close_after(lambda editor: editor.delete_class(item.name)),
                ).props("flat no-caps")
                ui.space()
                ui.button("Cancel", on_click=self._dialog.close).props("flat no-caps")
                ui.button("Save", on_click=save_class).props("unelevated no-caps")
        self._dialog.open()
