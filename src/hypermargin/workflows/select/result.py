"""The result of ``select``."""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hypermargin.evaluation.risk import Estimate, HeldOutPredictions, format_metric_rows
from hypermargin.selection.selector import SubsetSelector
from hypermargin.workflows.select.dataset import SelectionDataset
from hypermargin.workflows.select.fingerprints import Fingerprint, digest_folds
from hypermargin.workflows.select.nested_cv import NestedCVResult
from hypermargin.workflows.select.provenance import (
    RECORD_KEY,
    SelectedFeatures,
    SelectionRecord,
)

if TYPE_CHECKING:
    from hypermargin.report.selection_page import SelectionContent


@dataclass(frozen=True, repr=False)
class Selection:
    """The bands or columns selected on all the data, and the accuracy of the selection procedure.

    Attributes
    ----------
    bands : list of int or None
        The selected band numbers, from 1; None for a table.
    columns : list of str or None
        The selected column names; None for a scene.
    chosen : list of int or list of str
        `bands` for a scene, or `columns` for a table.
    features : ndarray of shape (n_selected,)
        The indices of the selected features among the candidates.
    names : list of str
        The display names of the selected features.
    title : str
        The selected and total counts, such as "15 of 103 bands".
    path : list of dict
        The "size", "score", standard "error" and "bands" or "columns" of the best subset of each
        size. The search maximised these scores, so they are optimistically biased.
    estimates : dict of str to Estimate
        The nested cross-validation metrics with the selected features; empty if not estimated.
    baseline : dict of str to Estimate
        The same metrics with all features.
    selector : SubsetSelector
        The fitted selector. For a table, its input is normally the encoded columns.
    source_column_indices : ndarray of shape (selector.n_features_in_,)
        The feature index of each input column of `selector`.
    dataset : SelectionDataset
        The data that was searched.
    nested_cv : NestedCVResult
        The held-out predictions, and the subset selected in each fold.
    search, criterion : str
        The names of the search and the criterion.
    notes : list of str
        Messages about how the data was read and sampled.
    settings : dict
        The keywords of `select` that define the search and its folds.
    record : SelectionRecord
        What `classify` and `fit_table` need to recognise this data, and to nest their estimates.
        The subset file and the lists `bands` and `columns` carry it.
    """

    dataset: SelectionDataset
    selector: SubsetSelector
    source_column_indices: np.ndarray
    nested_cv: NestedCVResult
    search: str
    criterion: str
    notes: list[str]
    settings: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Selection of {self.title}: {', '.join(self.names)}>"

    @property
    def features(self) -> np.ndarray:
        return np.unique(self.source_column_indices[self.selector.support_])

    @property
    def chosen(self) -> list[Any]:
        chosen = SelectedFeatures(self.record.selected)
        chosen.record = self.record
        return chosen

    @cached_property
    def record(self) -> SelectionRecord:
        ids, settings = self.dataset.ids, dict(self.settings)
        fold_count, seed = settings.pop("folds"), settings.pop("seed")
        is_repeatable = all(isinstance(settings[name], str) for name in ("search", "criterion"))
        estimate = self.estimates.get("overall_accuracy")
        values = self.dataset.get_values(self.features)
        return SelectionRecord(
            [ids[feature] for feature in self.features],
            list(ids),
            settings if is_repeatable else None,
            fold_count,
            seed,
            [[ids[feature] for feature in subset] for subset in self.nested_cv.subsets],
            None if estimate is None else estimate.value,
            Fingerprint.from_values(values),
            digest_folds(values, self.nested_cv.folds),
        )

    @property
    def bands(self) -> list[int] | None:
        return self.chosen if self.dataset.feature_type == "bands" else None

    @property
    def columns(self) -> list[str] | None:
        return self.chosen if self.dataset.feature_type == "columns" else None

    @property
    def names(self) -> list[str]:
        return [self.dataset.names[feature] for feature in self.features]

    @property
    def title(self) -> str:
        return f"{len(self.features)} of {len(self.dataset.ids)} {self.dataset.feature_type}"

    @property
    def path(self) -> list[dict[str, Any]]:
        return [
            {key: step[key] for key in ("size", "score", "error")}
            | {
                self.dataset.feature_type: [
                    self.dataset.ids[feature] for feature in self._get_step_features(step)
                ]
            }
            for step in self.selector.path_
            if np.isfinite(step["score"])
        ]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return self._estimate_metrics(self.nested_cv.selected)

    @cached_property
    def baseline(self) -> dict[str, Estimate]:
        return self._estimate_metrics(self.nested_cv.baseline)

    def summary(self) -> dict[str, Any]:
        """Return the content of the output file.

        Returns
        -------
        summary : dict
            The selected "bands" or "columns", the metrics with their intervals, the search "path"
            and the "notes".
        """
        predictions = self.nested_cv.selected
        return {
            self.dataset.feature_type: self.chosen,
            **self.dataset.get_summary_fields(self.features),
            "search": self.search,
            "criterion": self.criterion,
            "complete": self.selector.complete_,
            "subsets_scored": self.selector.n_subsets_,
            **{name: estimate.value for name, estimate in self.estimates.items()},
            **({"kappa": predictions.confusion.kappa} if predictions else {}),
            "intervals": {name: [low, high] for name, (_, low, high) in self.estimates.items()},
            f"all_{self.dataset.feature_type}": {
                name: estimate.value for name, estimate in self.baseline.items()
            },
            "accuracy_method": self.nested_cv.description,
            "measure": self.selector.measure_,
            "path": self.path,
            "notes": self.notes,
            RECORD_KEY: self.record.to_json_value(),
        }

    def format_accuracy_table(self) -> tuple[list[str], list[tuple[str, ...]]]:
        """Format `estimates` and `baseline` as a text table.

        Returns
        -------
        header : list of str
            The column titles.
        rows : list of tuple of str
            The name, value, 95% interval and baseline value of each metric.
        """
        header = ["On unseen data", "selected", "95% interval", f"all {self.dataset.feature_type}"]
        pairs = zip(
            format_metric_rows(self.estimates), format_metric_rows(self.baseline), strict=True
        )
        return header, [(*selected, baseline[1]) for selected, baseline in pairs]

    def format_feature_table(self) -> tuple[list[str], list[tuple[str, ...]]]:
        """Format the selected features as a text table.

        Returns
        -------
        header : list of str
            The column titles.
        rows : list of tuple of str
            The name of each feature and, if accuracy was estimated, how many folds selected it.
        """
        header, fold_subsets = [self.dataset.feature_type[:-1].capitalize()], self.nested_cv.subsets
        if not fold_subsets:
            return header, [(name,) for name in self.names]
        selection_counts = [
            sum(feature in subset for subset in fold_subsets) for feature in self.features
        ]
        rows = [f"{count} of {len(fold_subsets)}" for count in selection_counts]
        return [*header, "chosen in repeats"], list(zip(self.names, rows, strict=True))

    def write_subset(self, path: Path) -> None:
        """Write `summary` as JSON.

        Parameters
        ----------
        path : Path
            The output file.
        """
        text = json.dumps(self.summary(), indent=2, ensure_ascii=False)
        path.write_text(text + "\n", encoding="utf-8")

    def make_report_content(self) -> SelectionContent:
        """Collect the values that the plot and the report show.

        Returns
        -------
        content : SelectionContent
            The input of the plot and report writers.
        """
        from hypermargin.report.selection_page import SelectionContent

        return SelectionContent(
            title=self.title,
            source=self.dataset.source,
            feature_type=self.dataset.feature_type,
            feature_names=self.dataset.names,
            selected_count=len(self.features),
            search=self.search,
            criterion=self.criterion,
            measure=self.selector.measure_,
            scored_subset_count=self.selector.n_subsets_,
            is_complete=self.selector.complete_,
            path=self.path,
            steps=[
                (step["size"], self._get_step_features(step), step["score"])
                for step in self.selector.path_
            ],
            feature_table=self.format_feature_table(),
            accuracy_table=self.format_accuracy_table(),
            accuracy_method=self.nested_cv.description,
            notes=self.notes,
            draw_bands=partial(self.dataset.draw_features, features=self.features)
            if self.bands
            else None,
        )

    def _get_step_features(self, step: dict[str, Any]) -> list[int]:
        return np.unique(self.source_column_indices[step["columns"]]).tolist()

    def _estimate_metrics(self, held_out: HeldOutPredictions | None) -> dict[str, Estimate]:
        metrics = held_out.estimate_metrics() if held_out else {}
        return {name: metrics[name] for name in self.dataset.metric_names if name in metrics}
