"""The decision to map another scene as it is, to correct it first, or to refuse it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError, OutOfRangeError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress
from hypermargin.core.sampling import SAMPLE_PIXELS, sample_windows
from hypermargin.core.threads import thread_map
from hypermargin.core.windows import WindowSource
from hypermargin.io.labels.reader import Labels
from hypermargin.io.raster.scenes import Scene
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.blocks import has_data, read_block
from hypermargin.spatial.distribution.correction import (
    CorrectedSource,
    Correction,
    ShiftEstimator,
    ShiftMeasurement,
)
from hypermargin.spatial.distribution.label_correction import choose_correction
from hypermargin.spatial.distribution.reference import draw_spectra

_STAGE = "Comparing with the training scene"
_MIN_SAMPLE_SIZE = 256  # fewer pixels do not determine a correction
# A similarity is the fraction of the pixels that are inliers of the training scene.
_CERTAIN_SIMILARITY, _MIN_SIMILARITY, _MIN_UNCORRECTED_SIMILARITY = 0.85, 0.25, 0.15
_MIN_IMPROVEMENT = 1.5  # in nats a pixel; crops of the training scene stay below this
_MAX_MEDIAN_GAIN = 3.0


@dataclass(frozen=True)
class Adaptation:
    """How a scene compares with the training scene, and the correction that was applied.

    Attributes
    ----------
    similarity, corrected_similarity : float
        The fraction of the pixels that resemble some part of the training scene, before and after
        `correction`. It is 0.95 in the training scene itself.
    correction : Correction or None
        The ``gain`` and ``offset`` of each of the model's bands; None if the scene is alike.
    uses_labels : bool
        Whether the scene's labels chose the correction.
    """

    similarity: float
    corrected_similarity: float
    correction: Correction | None = None
    uses_labels: bool = False

    def summarize_correction(self) -> dict[str, Any]:
        summary = {"similarity": self.similarity, "corrected": self.correction is not None}
        if self.correction is None:
            return summary
        return summary | {
            "corrected_similarity": self.corrected_similarity,
            "uses_labels": self.uses_labels,
            "gain": self.correction.gain.tolist(),
            "offset": self.correction.offset.tolist(),
        }

    def describe_correction(self, scene_name: str) -> list[str]:
        """Return a warning, unless the scene is alike."""
        if self.correction is None and self.similarity >= _MIN_SIMILARITY:
            return []
        text = (
            f"{scene_name} differs from the training scene: {self.similarity:.0%} of its pixels "
            "resemble that scene's."
        )
        if self.similarity >= _CERTAIN_SIMILARITY:
            text = f"{scene_name} differs slightly from the training scene."
        if self.correction is None:
            return [f"{text} It was mapped as it is, so check the map with test labels."]
        return [
            f"{text} It was corrected by a gain and an offset for each band"
            f"{', chosen with its labels' * self.uses_labels}, after which "
            f"{self.corrected_similarity:.0%} of its pixels are alike. A correction cannot undo a "
            "change of season or of the ground, so check the map with test labels."
        ]


def correct_source(
    model: SceneClassifier, scene: Scene, adaptation: Adaptation | None
) -> WindowSource:
    """Return `scene` with the correction of `adaptation`, if it has one."""
    if adaptation is None or adaptation.correction is None:
        return scene
    return CorrectedSource(model.match_source(scene), adaptation.correction)


def adapt_scene(
    model: SceneClassifier,
    scene: Scene,
    labels: Labels | None,
    progress: Progress,
    *,
    may_correct: bool = True,
    may_raise: bool = True,
) -> Adaptation | None:
    """Compare `scene` with the training scene; return None if the model or scene cannot tell."""
    if (reference := model.reference_) is None:
        return None
    progress(_STAGE, 0, 1)
    source, range_error = model.match_source(scene), None
    try:
        model.validate_source(source)  # known units or offsets have a more specific remedy
    except OutOfRangeError as error:
        range_error = error
    blocks = thread_map(
        lambda window: read_block(source, window, model.bands_used_),
        sample_windows(source.shape, SAMPLE_PIXELS),
    )
    if sum(np.count_nonzero(has_data(block)) for block in blocks) < _MIN_SAMPLE_SIZE:
        return None
    spectra = draw_spectra(blocks)
    estimator = ShiftEstimator(reference, spectra)
    shift = estimator.measure_shift(estimator.match_scene())
    similarity = shift.similarity
    unchanged = Adaptation(similarity, similarity)
    if not may_correct or (similarity >= _CERTAIN_SIMILARITY and not shift.restores_training_scene):
        return unchanged
    shift = estimator.measure_shift(estimator.estimate_correction())
    is_improved = shift.restores_training_scene or shift.improvement >= _MIN_IMPROVEMENT
    if not is_improved and similarity >= _MIN_UNCORRECTED_SIMILARITY:
        return unchanged
    correction = shift.correction
    if range_error and not _is_plausible(shift):
        raise range_error
    if labels is not None:
        correction = choose_correction(
            model, source, labels.pixels, spectra, correction, estimator.identity
        )
        if correction is estimator.identity:
            return unchanged
        shift = estimator.measure_shift(correction)
    elif not _is_plausible(shift):
        if not may_raise:
            return unchanged
        raise InputError(
            f"{scene.name} is unlike the training scene: {similarity:.0%} of its pixels resemble "
            "that scene's, and no plausible gain and offset for each band changes that. "
            f"Check its bands and units; mask clouds or background with {format_option('mask')}; "
            f"give a few labels of it with {format_option('labels')}; or train on it. To map it "
            f"as it is, give {format_option('adapt', False)}."
        )
    correction = correction.expand_bands(model.bands_used_, model.n_bands_)
    return Adaptation(similarity, shift.corrected_similarity, correction, labels is not None)


def _is_plausible(shift: ShiftMeasurement) -> bool:
    median_log_gain = np.median(np.abs(np.log(shift.correction.gain)))
    return bool(
        shift.corrected_similarity >= _MIN_SIMILARITY
        and median_log_gain <= np.log(_MAX_MEDIAN_GAIN)
    )
