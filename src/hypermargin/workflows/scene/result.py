"""The result of `classify`, and of `predict` on a scene."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress
from hypermargin.evaluation.assessment import Assessment
from hypermargin.evaluation.map_statistics import MapStatistics, make_preview
from hypermargin.io.coordinates import make_data_array
from hypermargin.io.legend import Legend
from hypermargin.io.raster.scenes import Scene
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.training import TrainingSet
from hypermargin.workflows.scene.accuracy.audit import LabelAudit
from hypermargin.workflows.scene.accuracy.scoring import TestPixels, assess_maps
from hypermargin.workflows.scene.adaptation import Adaptation
from hypermargin.workflows.scene.methods import describe_method
from hypermargin.workflows.scene.summary import (
    describe_label_audit,
    describe_novel_pixels,
    summarize_map,
)

_MAX_RANGE_PIXELS = 500


@dataclass
class MapResult:
    """A fitted scene classifier, its class map and the accuracy of the map.

    Attributes
    ----------
    model : SceneClassifier
        The fitted classifier.
    legend : Legend
        The ids, names and colours of the classes.
    scenes : list of Scene
        The input scenes.
    statistics : MapStatistics or None
        The pixel count, area and confidence of each class; None if no scene was mapped.
    accuracy : Assessment or None
        The measured or estimated accuracy, with ``overall_accuracy``, its ``interval`` and
        the ``confusion`` matrix; None without test labels or an estimate.
    training_pixels : dict of int to int
        The number of training pixels of each class id.
    test_pixels_in_training : int
        The number of test pixels that were excluded because they are also training pixels.
    outputs : dict of str to Path
        The path of each output file, by output type.
    notes : list of str
        Messages about the inputs and the accuracy.
    warnings : list of str
        What a reader must know first: a correction of the scene, unknown ground, contradicted
        labels and inseparable classes.
    map : ndarray of shape (rows, cols) or None
        The class ids, with 0 for nodata and unclassified pixels; None if the map was not kept.
    mean_spectra : dict of int to ndarray of shape (bands,), or None
        The mean training spectrum of each class id; None if the model was loaded from a file.
    spectral_ranges : dict of int to ndarray of shape (2, bands), or None
        The 10th and 90th percentiles of those spectra.
    audit : LabelAudit or None
        What held-out models predict in each labelled area; None without refits.
    adaptation : Adaptation or None
        In `predict`, how the scene compares with the training scene, and its correction.
    """

    model: SceneClassifier
    legend: Legend
    scenes: list[Scene]
    statistics: MapStatistics | None = None
    accuracy: Assessment | None = None
    training_pixels: dict[int, int] = field(default_factory=dict)
    test_pixels_in_training: int = 0
    outputs: dict[str, Path] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    map: np.ndarray | None = field(default=None, repr=False)
    mean_spectra: dict[int, np.ndarray] | None = field(default=None, repr=False)
    spectral_ranges: dict[int, np.ndarray] | None = field(default=None, repr=False)
    audit: LabelAudit | None = field(default=None, repr=False)
    adaptation: Adaptation | None = field(default=None, repr=False)
    _warnings: list[str] = field(default_factory=list, repr=False)
    _label_preview: np.ndarray | None = field(default=None, repr=False)

    @property
    def warnings(self) -> list[str]:
        """What a reader must know first."""
        return list(self.summary()["warnings"])

    def add_warnings(self, texts: list[str]) -> None:
        """Add to `warnings` and to `notes`.

        Parameters
        ----------
        texts : list of str
            The messages.
        """
        self._warnings += texts
        self.notes += texts

    def record_training(self, training: TrainingSet) -> None:
        """Set the pixel count and the spectra of each class.

        Parameters
        ----------
        training : TrainingSet
            The pixels that the model was fitted on.
        """
        self.mean_spectra, self.spectral_ranges = {}, {}
        for code, class_id in enumerate(training.classes.tolist()):
            spectra = training.spectra[training.codes == code]
            statistics = np.full((3, training.shapes[0][2]), np.nan)  # NaN at excluded bands
            statistics[0, training.bands] = spectra.mean(axis=0, dtype=float)
            ordered = np.sort(spectra[:: -(-len(spectra) // _MAX_RANGE_PIXELS)], axis=0)
            statistics[1:, training.bands] = ordered[[len(ordered) // 10, -1 - len(ordered) // 10]]
            self.training_pixels[class_id] = len(spectra)
            self.mean_spectra[class_id] = statistics[0]
            self.spectral_ranges[class_id] = statistics[1:]
        if len(training.sources) == 1:
            ids = training.classes[training.codes]
            self._label_preview = make_preview(training.shapes[0], training.positions[:, 1:], ids)

    def score(self, tests: list[TestPixels], statistics: list[MapStatistics]) -> None:
        """Set `accuracy` from test pixels.

        Parameters
        ----------
        tests : list of TestPixels
            The test pixels of each tested scene.
        statistics : list of MapStatistics
            The statistics of their maps, which have probed the pixels' positions.
        """
        self.accuracy = assess_maps(tests, statistics)
        self.test_pixels_in_training = sum(test.overlap_count for test in tests)
        if unknown_ids := np.setdiff1d(
            self.accuracy.confusion.classes, self.model.classes_
        ).tolist():
            self.notes.append(
                f"{', '.join(test.name for test in tests)} has classes that the model was not "
                f"trained on: {', '.join(map(self.legend.get_name, unknown_ids))}. "
                "Their pixels count as errors."
            )

    def to_xarray(self) -> Any:
        """Return the class map as a georeferenced DataArray.

        Returns
        -------
        xarray.DataArray of shape (y, x)
            The ids of `map`, with 0 as nodata, and with the scene's coordinates and CRS as
            rioxarray writes them. The attributes ``flag_values``, ``class_names`` and
            ``class_colours`` are the legend.

        Raises
        ------
        InputError
            If the map was not kept.
        """
        if self.map is None:
            raise InputError(
                "This result has no map in memory. "
                f"Map one scene, with {format_option('keep_map', True)}."
            )
        legend = self.legend
        attributes = {
            "_FillValue": self.map.dtype.type(0),
            "flag_values": np.array(legend.ids),
            "flag_meanings": " ".join("_".join(name.split()) for name in legend.names),
            "class_names": list(legend.names),
            "class_colours": list(legend.colours),
        }
        return make_data_array(self.map, self.scenes[0].grid, "class", attributes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the class map in the scene's coordinates, with its legend.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default None
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure. A map of over 1,000 pixels a side is subsampled.

        Raises
        ------
        InputError
            If no scene was mapped.
        """
        from hypermargin.report.scene.notebook import plot_map

        if (statistics := self.statistics) is None:
            raise InputError("This result has no map. Map a scene with hypermargin.predict.")
        grid = self.scenes[0].grid
        return plot_map(statistics.preview_classes, statistics.step, grid, self.legend, ax)

    def _repr_html_(self) -> str:
        from hypermargin.report.scene.notebook import format_map_html

        return format_map_html(self.summary(), self.legend, self.statistics)

    def write_report(self, path: Path, command: str, progress: Progress) -> None:
        """Write the HTML report.

        Parameters
        ----------
        path : Path
            The file to write. It is written directly, so staging is up to the caller.
        command : str
            The command that the report shows for reproducing it.
        progress : callable
            Called as ``progress(stage, done, total)``.
        """
        from hypermargin.report.scene.pages import TrainingContent, write_map_page

        progress("Writing the report", 0, 1)
        write_map_page(
            path,
            self.summary(),
            self.scenes,
            self.legend,
            self.statistics,
            TrainingContent(self.mean_spectra, self.spectral_ranges, self._label_preview),
            command,
        )

    def summary(self) -> dict[str, Any]:
        """Return the results that ``hypermargin classify --json`` prints.

        Returns
        -------
        dict
            Built-in Python values: the method, the accuracy metrics if any, one entry per class
            in ``"classes"``, and the output paths. Accuracies are fractions from 0 to 1.
        """
        summary: dict[str, Any] = {"method": describe_method(self.model)}
        summary |= summarize_map(
            self.legend, self.model.classes_, self.statistics, self.accuracy, **self._list_columns()
        )
        warnings = list(self._warnings)
        if self.accuracy:
            summary["test_pixels_in_training"] = self.test_pixels_in_training
        if self.adaptation:
            summary["adaptation"] = self.adaptation.summarize_correction()
        if statistics := self.statistics:
            summary["unclassified_pixels"] = statistics.unclassified_count
            summary["unknown_pixels"] = statistics.unknown_pixel_count
            summary["unknown_share"] = statistics.unknown_pixel_count / statistics.valid_pixel_count
            if statistics.areas is not None:
                summary["unknown_area_m2"] = statistics.unknown_area
            summary["reject_unknown"] = statistics.reject_unknown
            if statistics.min_area_pixels:
                summary["min_area_pixels"] = statistics.min_area_pixels
            warnings += describe_novel_pixels(statistics)
        if self.audit:
            names = [scene.display_name for scene in self.scenes]
            summary["audit"] = self.audit.summarize_labels(self.legend, names)
            warnings += describe_label_audit(summary["audit"])
        if (smoothing := getattr(self.model, "smoothing_", None)) is not None:
            summary["smoothing"] = smoothing
        if hasattr(self.model, "bag_accuracies_"):
            summary["bag_accuracies"] = self.model.bag_accuracies_.tolist()
        return summary | {
            "rounds": self.model.rounds_,
            "outputs": {output_type: str(path) for output_type, path in self.outputs.items()},
            "warnings": warnings,
            "notes": self.notes,
        }

    def _list_columns(self) -> dict[str, Any]:
        """Return the columns of the class table that only a model's own map has."""
        columns: dict[str, Any] = {}
        if self.training_pixels:
            columns["training_pixels"] = np.array(list(self.training_pixels.values()))
        if statistics := self.statistics:
            columns["mean_confidence"] = statistics.mean_confidence
            columns["unknown_pixels"] = statistics.unknown_counts
            if statistics.areas is not None:
                columns["unknown_area_m2"] = statistics.unknown_areas
        return columns
