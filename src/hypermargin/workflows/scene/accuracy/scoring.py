"""Accuracy assessment of a map on test labels, or on a stratified random sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.labels import SparseLabels, as_sparse_labels
from hypermargin.evaluation.assessment import Assessment, Predictions, assess_predictions
from hypermargin.evaluation.distances import compute_training_distances, summarize_distances
from hypermargin.evaluation.folds import find_fields
from hypermargin.evaluation.map_statistics import MapStatistics
from hypermargin.io.labels.file_labels import format_exclusion_note
from hypermargin.io.labels.reader import Labels, is_vector_source
from hypermargin.io.legend import Legend
from hypermargin.io.raster.scenes import Scene
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.training import read_spectra
from hypermargin.workflows.scene.inputs import read_job_labels
from hypermargin.workflows.scene.options import SceneOptions


def get_labelled_positions(labels: Labels | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (row, col) position and the class id of each labelled pixel."""
    pixels = as_sparse_labels(labels, labels.shape)
    return pixels.positions, pixels.ids.astype(np.int64)


@dataclass(frozen=True)
class TestPixels:
    """The (row, col) `positions` and the `truth` of test pixels, without any training pixel.

    If they are a random sample, `sample` holds its `ReferencePoints`, and `sample_indices` says
    which of them remain.
    """

    name: str
    legend: Legend
    notes: list[str]
    positions: np.ndarray
    truth: np.ndarray
    overlap_count: int = 0
    training_positions: np.ndarray | None = None
    sample: Any = None
    sample_indices: np.ndarray | None = None

    def describe_measurement(self, positions: np.ndarray) -> str:
        text = f"Measured on {len(positions):,} test pixels from {Path(self.name).name}."
        if self.training_positions is not None:
            distances = summarize_distances(
                compute_training_distances(positions, self.training_positions)
            )
            text += (
                f" They lie a median {distances['median_distance']:.0f} pixels from the nearest "
                f"training pixel, and {distances['share_adjacent']:.0%} touch one."
            )
        if self.overlap_count:
            text += f" Another {self.overlap_count:,} are training pixels too, and are left out."
        if nodata_count := len(self.truth) - len(positions):
            text += f" Another {nodata_count:,} lie on nodata."
        return text


def read_test_pixels(
    source: Any,
    scene: Scene,
    options: SceneOptions,
    legend: Legend,
    training_labels: Labels | None,
    model: SceneClassifier | None = None,
) -> TestPixels:
    """Read test labels or a sample, without `training_labels` and `model`'s training pixels."""
    test = _read_sample(source, scene, options, legend)
    if test is None:
        labels = read_job_labels(source, scene, options, like=legend)
        test = TestPixels(labels.name, labels.legend, labels.notes, *get_labelled_positions(labels))
    is_training = np.zeros(len(test.truth), bool)
    if training_labels is not None:
        rows, cols = test.positions.T
        pixels = SparseLabels(scene.shape[:2], rows, cols, test.truth)
        is_training = pixels.find_shared_pixels(training_labels.pixels)
        test = replace(test, training_positions=training_labels.pixels.positions)
        if is_training.all():
            raise InputError(
                f"All the usable pixels of {test.name} are training pixels too. "
                f"Test on other pixels, or omit the {format_option('test')} option."
            )
    if model is not None and model.training_pixels_ is not None:
        source = model.match_source(scene)
        spectra = read_spectra([source], model.bands_used_, np.insert(test.positions, 0, 0, axis=1))
        is_training |= model.training_pixels_.find_pixels(test.positions, spectra)
    if not (count := int(is_training.sum())):
        return test
    return replace(
        test,
        notes=[
            *test.notes,
            format_exclusion_note(count, "pixel", test.name, "also used for training"),
        ],
        positions=test.positions[~is_training],
        truth=test.truth[~is_training],
        overlap_count=count,
        sample_indices=None if test.sample_indices is None else test.sample_indices[~is_training],
    )


def _read_sample(
    source: Any, scene: Scene, options: SceneOptions, legend: Legend
) -> TestPixels | None:
    """Return the filled-in points of `source` that lie in the scene, if it is a sample."""
    if isinstance(source, Labels):
        features = source.features and source.features.layer
    elif is_vector_source(source):
        from hypermargin.io.vectors.reader import read_features

        features = read_features(source, options.get("class_field"), options.get("encoding"))
    else:
        features = None
    if features is None:
        return None
    from hypermargin.io.labels.reference_points import (
        adopt_class_field,
        is_reference_sample,
        read_reference_points,
    )

    if not is_reference_sample(features):
        return None
    class_field = adopt_class_field(features, options.get("class_field"))
    sample = read_reference_points(features, scene.grid, legend, class_field)
    indices = sample.list_usable_points(scene.grid)
    positions, truth = sample.positions[indices], sample.truth[indices]
    return TestPixels(
        sample.name, sample.legend, sample.notes, positions, truth, 0, None, sample, indices
    )


def assess_maps(tests: Sequence[TestPixels], statistics: Sequence[MapStatistics]) -> Assessment:
    """Return the accuracy over the test pixels of one or more maps, which have probed them."""
    first, names = statistics[0], ", ".join(test.name for test in tests)
    if not any(item.probed_classes.any() for item in statistics):
        cause = "lies on nodata" if any(len(test.truth) for test in tests) else "trained the model"
        reason = f"Accuracy could not be measured: all of {names} {cause}."
        return Assessment.make_unavailable(reason, first.classes)
    if any(test.sample for test in tests):
        return _assess_samples(tests, statistics)
    positions = np.concatenate([np.insert(t.positions, 0, i, axis=1) for i, t in enumerate(tests)])
    columns = [
        (test.truth, item.probed_classes, item.probed_confidence, item.probed_novelty)
        for test, item in zip(tests, statistics, strict=True)
    ]
    truth, predicted, confidence, novelty = map(np.concatenate, zip(*columns, strict=True))
    is_mapped = predicted != 0
    positions, truth = positions[is_mapped], truth[is_mapped]
    if len(tests) == 1:
        description = tests[0].describe_measurement(positions[:, 1:])
    else:
        trained_count = sum(test.training_positions is not None for test in tests)
        description = (
            f"Measured on {len(truth):,} test pixels of {len(tests)} scans, of which "
            f"{trained_count} also have training labels."
        )
    predictions = Predictions(
        truth,
        predicted[is_mapped],
        confidence[is_mapped],
        novelty[is_mapped],
        find_fields(positions, truth),
    )
    return assess_predictions(
        predictions, first.classes, description, first.min_confidence, first.reject_unknown
    )


def _assess_samples(tests: Sequence[TestPixels], statistics: Sequence[MapStatistics]) -> Assessment:
    from hypermargin.workflows.assessment.design import SampledMap, assess_sampled_maps

    if others := [test.name for test in tests if not test.sample]:
        reason = (
            f"Accuracy could not be measured: {others[0]} is not a random sample, unlike other "
            "test labels. Give samples for all tested scans, or for none."
        )
        return Assessment.make_unavailable(reason, statistics[0].classes)
    maps = [
        SampledMap(test.sample, test.sample_indices, item)
        for test, item in zip(tests, statistics, strict=True)
    ]
    try:
        return assess_sampled_maps(maps)
    except InputError as error:  # the map is worth keeping without its accuracy
        reason = f"Accuracy could not be measured. {error}"
        return Assessment.make_unavailable(reason, statistics[0].classes)
