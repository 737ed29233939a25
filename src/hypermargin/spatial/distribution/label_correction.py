"""The choice of a scene's radiometric correction with the help of a few of its labels."""

from dataclasses import replace

import numpy as np

from hypermargin.core.labels import SparseLabels
from hypermargin.core.windows import WindowSource
from hypermargin.evaluation.sampling import subsample_systematic_per_group
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.blocks import has_data
from hypermargin.spatial.distribution.correction import (
    CorrectedSource,
    Correction,
    match_statistics,
)
from hypermargin.spatial.distribution.reference import CLASS_SAMPLE_SIZE, SceneReference
from hypermargin.spatial.held_out import predict_held_out
from hypermargin.spatial.training import TrainingSet, read_spectra

_MIN_GAIN = 0.02  # in mean probability, beyond one standard error


def choose_correction(
    model: SceneClassifier,
    source: WindowSource,
    labels: SparseLabels,
    sample: np.ndarray,
    default: Correction,
    identity: Correction,
) -> Correction:
    """Return `default`, unless another correction clearly raises the probability of `labels`.

    Classes without labels must keep their pixels in the scene's `sample`, or else a correction
    that turned every pixel into a labelled class would win.
    """
    reference = model.reference_
    assert reference is not None
    labels = labels.select_pixels(np.isin(labels.ids, model.classes_))
    labels = labels.select_pixels(subsample_systematic_per_group(labels.ids, CLASS_SAMPLE_SIZE))
    positions = np.insert(labels.positions, 0, 0, axis=1)
    spectra = read_spectra([source], model.bands_used_, positions)
    if not (is_valid := has_data(spectra)).any():
        return default
    positions, spectra = positions[is_valid], spectra[is_valid]
    codes, indices = np.searchsorted(model.classes_, labels.ids[is_valid]), np.arange(len(spectra))
    # Classes count half equally and half by their area.
    class_fractions = reference.estimate_class_fractions()
    class_weights = (class_fractions + 1 / len(model.classes_)) / 2
    weights = class_weights[codes] / np.bincount(codes)[codes]
    labelled = TrainingSet(
        [source], model.bands_used_, model.classes_, codes, positions, weights, spectra, []
    )
    sample_codes = reference.find_nearest_codes(default.correct_spectra(sample))
    sample_weights = class_weights[sample_codes] / np.bincount(sample_codes)[sample_codes]
    sample_weights[np.isin(sample_codes, codes)] = 0

    def predict_labels(correction: Correction) -> np.ndarray:
        expanded = correction.expand_bands(model.bands_used_, model.n_bands_)
        corrected = replace(labelled, sources=[CorrectedSource(source, expanded)])
        probabilities, _ = predict_held_out(model, corrected, np.zeros(len(codes), bool), indices)
        return probabilities[indices, codes]

    default_probabilities = predict_labels(default)

    def compute_net_gain(correction: Correction) -> float:
        gains = predict_labels(correction) - default_probabilities
        error = np.linalg.norm(weights * (gains - np.average(gains, weights=weights)))
        is_changed = (
            reference.find_nearest_codes(correction.correct_spectra(sample)) != sample_codes
        )
        return float(weights @ gains - error - sample_weights @ is_changed)

    candidates = [identity, *_fit_corrections(reference, class_fractions, spectra, codes)]
    net_gains = list(map(compute_net_gain, candidates))
    return candidates[np.argmax(net_gains)] if max(net_gains) > _MIN_GAIN else default


def _fit_corrections(
    reference: SceneReference, class_fractions: np.ndarray, spectra: np.ndarray, codes: np.ndarray
) -> list[Correction]:
    """Return corrections that match the labelled `spectra` to the same classes in training.

    They match the bands' means and deviations, with the classes weighted equally and by area.
    """
    present_codes = np.unique(codes)
    pairs = [
        (spectra[codes == code], reference.class_spectra[reference.class_codes == code])
        for code in present_codes
    ]
    means, variances = (
        np.array([[statistic(rows, axis=0, dtype=float) for rows in pair] for pair in pairs])
        for statistic in (np.mean, np.var)
    )
    corrections = []
    for weights in None, class_fractions[present_codes]:
        mean = np.average(means, 0, weights)
        deviation = np.sqrt(np.average(variances + (means - mean) ** 2, 0, weights))
        corrections.append(match_statistics(*zip(mean, deviation, strict=True)))
    return corrections
