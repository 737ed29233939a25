"""The files that fitting and assessing a table model write, published all together."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hypermargin.core.progress import Progress
from hypermargin.io.model.archive import write_model
from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.io.outputs.planning import OutputPlan, check_outputs, plan_outputs
from hypermargin.io.outputs.staging import create_output_directories, stage_outputs
from hypermargin.io.paths import PathLike
from hypermargin.io.table.reader import Table
from hypermargin.io.table.writer import write_rows
from hypermargin.tabular.model import TableModel
from hypermargin.tabular.result import CohortAssessment, RowPredictions, TableFit


@dataclass(frozen=True)
class TableOutputs:
    """The validated `plan` of a job's files, and its directory of figures."""

    plan: OutputPlan
    figure_directory: Path | None
    inputs: list[Any]
    command: str

    def publish_files(
        self,
        result: TableFit | CohortAssessment,
        model: TableModel,
        dialect_source: Table,
        write_predictions: Callable[[Path], None],
        progress: Progress,
    ) -> None:
        """Write the report and the figures of `result`, and `model` with its points table."""
        plan, page, images = self.plan, "", dict[str, bytes]()
        if self.figure_directory or "report" in plan.paths:
            from hypermargin.report.table.page import render_report

            formats = ["svg", "pdf"] if self.figure_directory else ["svg"]
            page, images = render_report(result, formats, self.command, progress)
        result.outputs = dict(plan.paths)
        if self.figure_directory:
            result.outputs["figures"] = self.figure_directory
            paths = {name: self.figure_directory / name for name in images}
            check_outputs(paths.values(), self.inputs, plan.overwrite)
            plan = replace(plan, paths=plan.paths | paths)
        with stage_outputs(plan) as files:
            for name, path in files.items():
                with wrap_write_errors(plan.paths[name]):
                    match name:
                        case "model":
                            write_model(model, path)
                        case "predictions":
                            write_predictions(path)
                        case "points":
                            from hypermargin.report.table.calculator import write_points

                            write_points(model, path, dialect_source)
                        case "report":
                            path.write_text(page, encoding="utf-8")
                        case _:
                            path.write_bytes(images[name])


@contextmanager
def plan_table_outputs(
    files: Mapping[str, PathLike | None],
    figures: PathLike | None,
    inputs: list[Any],
    overwrite: bool,
    command: str | None,
) -> Iterator[TableOutputs]:
    """Validate the outputs before any work. A new directory of figures is removed on failure."""
    directory = None if figures is None else Path(figures).expanduser()
    with create_output_directories([directory] if directory else []):
        check_outputs([directory / "roc.svg"] if directory else [], inputs, overwrite)
        plan = plan_outputs(files, inputs, overwrite=overwrite)
        yield TableOutputs(plan, directory, inputs, command or "")


def tabulate_probabilities(
    model: Any, labels: np.ndarray, probabilities: np.ndarray
) -> pd.DataFrame:
    """Return the columns ``prediction`` and ``probability_<class>``."""
    names = [f"probability_{label}" for label in model.classes_]
    return pd.DataFrame({"prediction": labels, **dict(zip(names, probabilities.T, strict=True))})


def write_row_predictions(
    table: Table, model: TableModel, predictions: RowPredictions, path: Path
) -> None:
    """Write the rows of `table`, followed by the `predictions` that the metrics come from."""
    probabilities, baseline_risks, _, fold_numbers = predictions
    columns = tabulate_probabilities(model, model.decide_labels(probabilities), probabilities)
    if baseline_risks is not None:
        is_tested = ~np.isnan(probabilities[:, 0])
        columns[f"logistic_probability_{model.positive}"] = np.where(
            is_tested, baseline_risks, np.nan
        )
    if fold_numbers is not None:
        columns["fold"] = fold_numbers
    write_rows(table, columns, path)
