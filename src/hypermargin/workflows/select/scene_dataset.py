"""Band selection on labelled pixels, with field-wise folds and a pixel SVM for evaluation."""

from typing import Any

import numpy as np

from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress
from hypermargin.core.scaling import compute_moments, standardise_columns
from hypermargin.evaluation.folds import (
    Folds,
    assign_spatial_folds,
    find_fields,
    is_dominant_field,
    make_spatial_folds,
    make_splits,
)
from hypermargin.io.legend import Legend
from hypermargin.io.raster.bands import format_bands, parse_band_selection
from hypermargin.selection.selector import SubsetSelector
from hypermargin.spatial.training import read_training
from hypermargin.svm.tuning import SVCCV
from hypermargin.workflows.scene.inputs import collect_notes, read_scans
from hypermargin.workflows.scene.options import SceneOptions
from hypermargin.workflows.scene.scan_lists import Scan
from hypermargin.workflows.select.dataset import SelectionDataset, sample_rows

# Neighbouring pixels are highly correlated, so a larger sample is slower for little gain.
_MAX_PIXELS = 3000


class SceneDataset(SelectionDataset):
    feature_type = "bands"
    holdout_unit = "fields"
    model_name = "a tuned pixel SVM"

    def __init__(
        self, scan: Scan, options: SceneOptions, force: Any, seed: int, progress: Progress
    ) -> None:
        (scene,), (labels,) = read_scans([scan], options)
        self._training = training = read_training(scene, labels, progress)
        self.source, self.target, self._seed = scene.name, training.codes, seed
        self.notes = collect_notes(scene, labels)
        self.ids = np.array(scene.band_numbers)[training.bands].tolist()
        wavelengths = scene.wavelengths
        self._wavelengths = None if wavelengths is None else wavelengths[training.bands]
        self.names = [
            f"{number}" if wavelengths is None else f"{number} ({wavelengths[index]:.0f} nm)"
            for number, index in zip(self.ids, training.bands, strict=True)
        ]
        self._forced = self._resolve_forced_bands(force, scene)
        if len(self.target) > _MAX_PIXELS:
            self.notes.append(
                f"Each search and each fit used a sample of about {_MAX_PIXELS:,} "
                f"of the {len(self.target):,} labelled pixels."
            )

    def fit_selector(
        self, selector: SubsetSelector, rows: np.ndarray, progress: Progress
    ) -> np.ndarray:
        sample = sample_rows(self.target, rows, _MAX_PIXELS, self._seed)
        selector.set_params(cv=self._make_inner_folds(rows, sample), forced=self._forced)
        selector.fit(self._training.spectra[sample], self.target[sample], progress=progress)
        return np.arange(len(self.ids))

    def make_outer_folds(self, n_folds: int) -> tuple[Folds, np.ndarray]:
        positions = self._training.positions
        fields = find_fields(positions, self.target)
        if is_dominant_field(fields, self.target).any():
            self.notes.append(
                "A class that is nearly all one field was held out in strips of that field, which "
                "overestimates the accuracy. Label each class in several places."
            )
        return make_spatial_folds(positions, self.target, n_folds, self._seed), fields

    def predict(self, features: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        sample = sample_rows(self.target, train, _MAX_PIXELS, self._seed)
        spectra = self._training.spectra[:, features]
        spectra = standardise_columns(spectra, compute_moments(spectra[sample]))
        svm = SVCCV(cv=self._make_inner_folds(train, sample) or 5).fit(
            spectra[sample], self.target[sample]
        )
        return np.eye(len(self._training.classes))[svm.predict(spectra[test])]

    def get_values(self, features: np.ndarray) -> np.ndarray:
        return self._training.spectra[:, features]

    def get_summary_fields(self, features: np.ndarray) -> dict[str, Any]:
        wavelengths = self._wavelengths
        return {"wavelengths": None if wavelengths is None else wavelengths[features].tolist()}

    def draw_features(self, axes: Any, features: np.ndarray) -> None:
        from hypermargin.report.scene.plots import draw_class_spectra
        from hypermargin.report.selection_plots import mark_bands

        training = self._training
        legend = training.legend or Legend.from_ids(training.classes)
        means = [
            training.spectra[self.target == code].mean(axis=0) for code in np.unique(self.target)
        ]
        names, colours = (
            list(map(get_attribute, training.classes))
            for get_attribute in (legend.get_name, legend.get_colour)
        )
        band_numbers = np.array(self.ids)
        mark_bands(
            axes, (band_numbers if self._wavelengths is None else self._wavelengths)[features]
        )
        draw_class_spectra(axes, np.array(means), names, colours, band_numbers, self._wavelengths)

    def _make_inner_folds(self, rows: np.ndarray, sample: np.ndarray) -> Folds:
        """Return spatial folds of `sample`, assigned on `rows` because sampling splits fields."""
        positions, fold_indices = self._training.positions, np.full(len(self.target), -1)
        fold_indices[rows] = assign_spatial_folds(positions[rows], self.target[rows], 5, self._seed)
        return make_splits(fold_indices[sample])

    def _resolve_forced_bands(self, force: Any, scene: Any) -> list[int]:
        if not as_list(force):
            return []
        band_numbers = parse_band_selection(force, scene.stack)
        if unavailable := sorted(set(band_numbers) - set(self.ids)):
            raise InputError(
                f"{format_option('force')} names {format_bands(unavailable)} of {scene.name}, "
                f"dropped as unusable or excluded by {format_option('bands')}. "
                "Force only bands that are in use."
            )
        return [self.ids.index(number) for number in band_numbers]
