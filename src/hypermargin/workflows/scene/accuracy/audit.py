"""The label audit: labelled areas that held-out models contradict, and inseparable classes."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.text import make_text_key
from hypermargin.evaluation.folds import find_fields
from hypermargin.evaluation.metrics import compute_confusion
from hypermargin.evaluation.sampling import subsample_systematic_per_group
from hypermargin.io.grids import Grid
from hypermargin.io.labels.reader import Labels
from hypermargin.io.legend import Legend
from hypermargin.spatial.training import TrainingSet

_MAX_AREA_PIXELS = 30
_PSEUDO_COUNT = 2  # shrinks the score of an area of very few pixels
_MIN_PAIR_ACCURACY = 0.75
_MIN_PAIR_PIXELS = 5
_UNUSED_PART_FIELDS = {
    "status": "unused",
    "class": None,
    "predicted_class": None,
    "agreement": np.nan,
    "contradiction_score": np.nan,
    "pixels": 0,
}


@dataclass(frozen=True)
class LabelledAreas:
    """The single-part features of vector labels, and the connected fields of raster labels.

    `area_ids` has an item for each pixel of `training`, and `part_indices` one for each area:
    its index among the parts of its `labels`, or −1 for a field.
    """

    training: TrainingSet
    labels: list[Labels]
    area_ids: np.ndarray
    part_indices: np.ndarray

    @classmethod
    def from_labels(cls, training: TrainingSet, labels: list[Labels]) -> LabelledAreas:
        scenes, parts = training.positions[:, 0], np.full(len(training.codes), -1)
        for scene, item in enumerate(labels):
            if item.features is not None and (in_scene := scenes == scene).any():
                parts[in_scene] = item.features.find_parts(training.positions[in_scene, 1:])
        keys = (parts * len(labels) + scenes) * len(training.classes) + training.codes
        if (is_field := parts < 0).any():
            keys[is_field] = -1 - find_fields(training.positions, training.codes)[is_field]
        _, starts, area_ids = np.unique(keys, return_index=True, return_inverse=True)
        return cls(training, labels, area_ids, parts[starts])

    def sample_pixels(self, is_held_out: np.ndarray) -> np.ndarray:
        """Return the indices of some held-out pixels of each area."""
        indices = np.flatnonzero(is_held_out)
        return indices[subsample_systematic_per_group(self.area_ids[indices], _MAX_AREA_PIXELS)]

    def split_positions(self) -> list[np.ndarray]:
        """Return the (scene, row, col) of each area's pixels."""
        order = np.argsort(self.area_ids, kind="stable")
        return np.split(self.training.positions[order], np.cumsum(np.bincount(self.area_ids))[:-1])


@dataclass(frozen=True)
class LabelAudit:
    """What models that had not seen a labelled area predict there.

    Attributes
    ----------
    areas : LabelledAreas
        The polygons, points or connected fields. The arrays have one item for each.
    class_ids, predicted_ids : ndarray of shape (n_areas,)
        The label, and the most frequent prediction, which is 0 if the area was never held out.
    agreement : ndarray of shape (n_areas,)
        The fraction of the tested pixels that were predicted as labelled; NaN if untested.
    contradiction_score : ndarray of shape (n_areas,)
        From −1 to 1: by how much another class's mean probability exceeds the label's.
    inseparable_pairs : list of tuple of (int, int, float)
        Pairs of class ids with their accuracy against each other, if it is below 75%.
    """

    areas: LabelledAreas
    class_ids: np.ndarray
    predicted_ids: np.ndarray
    agreement: np.ndarray
    contradiction_score: np.ndarray
    inseparable_pairs: list[tuple[int, int, float]]

    @property
    def is_contradicted(self) -> np.ndarray:
        """The mask of the areas in which another class is predicted more often than the label."""
        return (self.predicted_ids != 0) & (self.predicted_ids != self.class_ids)

    @property
    def ranking(self) -> np.ndarray:
        """The indices of the areas: contradicted ones first, by descending score; untested last."""
        return np.lexsort((-self.contradiction_score, ~self.is_contradicted))

    def summarize_labels(self, legend: Legend, scene_names: list[str]) -> dict[str, Any]:
        """Return the contradicted areas, most doubtful first, and the inseparable pairs."""
        indices = self.ranking[: np.count_nonzero(self.is_contradicted)]
        area_positions = self.areas.split_positions() if len(indices) else []

        def summarize_area(index: int) -> dict[str, Any]:
            positions, part = area_positions[index], self.areas.part_indices[index]
            offsets = np.square(positions - positions.mean(axis=0)).sum(axis=1)
            scene, row, col = positions[offsets.argmin()].tolist()
            features = self.areas.labels[scene].features
            return {
                "scene": scene_names[scene],
                "feature": int(features.feature_indices[part]) + 1 if part >= 0 else None,
                "row": row,
                "column": col,
                "pixels": len(positions),
                "class": legend.get_name(self.class_ids[index]),
                "predicted_class": legend.get_name(self.predicted_ids[index]),
                "agreement": float(self.agreement[index]),
                "contradiction_score": float(self.contradiction_score[index]),
            }

        return {
            "labelled_areas": len(self.class_ids),
            "tested_areas": int(np.count_nonzero(self.predicted_ids)),
            "contradicted": list(map(summarize_area, indices)),
            "inseparable_pairs": [
                {"classes": list(map(legend.get_name, ids)), "accuracy": accuracy}
                for *ids, accuracy in self.inseparable_pairs
            ],
        }


def audit_labels(
    areas: LabelledAreas, indices: np.ndarray, probabilities: np.ndarray
) -> LabelAudit:
    """Audit `areas` from the held-out `probabilities` of the pixels `indices`, if there are any."""
    training, area_count = areas.training, len(areas.part_indices)
    area_codes = np.zeros(area_count, int)
    area_codes[areas.area_ids] = training.codes
    is_label = area_codes[:, None] == np.arange(len(training.classes))
    sums, votes = np.zeros((2, *is_label.shape))
    np.add.at(sums, areas.area_ids[indices], probabilities)
    np.add.at(votes, (areas.area_ids[indices], probabilities.argmax(axis=1)), 1)
    counts = np.where(votes.any(axis=1), votes.sum(axis=1), np.nan)
    predicted_codes = (votes + 0.5 * is_label).argmax(axis=1)  # the label wins a tie
    return LabelAudit(
        areas,
        training.classes[area_codes],
        np.where(counts > 0, training.classes[predicted_codes], 0),
        votes[is_label] / counts,
        (np.where(is_label, 0, sums).max(axis=1) - sums[is_label]) / (counts + _PSEUDO_COUNT),
        _find_inseparable_pairs(training.classes, training.codes[indices], probabilities),
    )


def _find_inseparable_pairs(
    classes: np.ndarray, codes: np.ndarray, probabilities: np.ndarray
) -> list[tuple[int, int, float]]:
    """Return the pairs whose balanced accuracy is low, among pixels predicted as one of the two."""
    counts = compute_confusion(codes, probabilities.argmax(axis=1), np.arange(len(classes))).counts
    pairs = []
    for pair in combinations(np.flatnonzero(counts.sum(axis=1) >= _MIN_PAIR_PIXELS), 2):
        block = counts[np.ix_(pair, pair)]
        # A class that is mostly taken for a third one says little about this pair.
        if (2 * block.sum(axis=1) >= counts[list(pair)].sum(axis=1)).all():
            accuracy = float(np.mean(np.diag(block) / block.sum(axis=1)))
            if accuracy < _MIN_PAIR_ACCURACY:
                pairs.append((int(classes[pair[0]]), int(classes[pair[1]]), accuracy))
    return sorted(pairs, key=lambda item: item[2])


def write_audit(path: Path, audit: LabelAudit, grid: Grid) -> None:
    """Write each area with its results, in the order of `ranking`. Features keep their fields."""
    from hypermargin.io.vectors.regions import polygonize_pixels
    from hypermargin.io.vectors.writer import convert_to_coordinates, write_features

    order, areas, (labels,) = audit.ranking, audit.areas, audit.areas.labels
    names = dict(zip(labels.legend.ids, labels.legend.names, strict=True))
    statuses = np.select(
        [audit.is_contradicted, audit.predicted_ids == 0], ["contradicted", "untested"], "confirmed"
    )
    results = {
        "status": statuses.astype(object),
        "class": np.array([names[i] for i in audit.class_ids.tolist()], object),
        "predicted_class": np.array([names.get(i) for i in audit.predicted_ids.tolist()], object),
        "agreement": audit.agreement,
        "contradiction_score": audit.contradiction_score,
        "pixels": np.bincount(areas.area_ids),
    }
    fields = {name: values[order] for name, values in results.items()}
    part_indices, source_fields = areas.part_indices[order], {}
    if labels.features is None or (part_indices < 0).any():
        positions = areas.split_positions()
        geometries = np.array([polygonize_pixels(positions[index][:, 1:]) for index in order])
    else:
        layer, parts, _, feature_indices = labels.features
        unused = np.setdiff1d(np.arange(len(parts)), part_indices)
        for name, value in _UNUSED_PART_FIELDS.items():
            fields[name] = np.r_[fields[name], np.full(len(unused), value, fields[name].dtype)]
        part_indices = np.r_[part_indices, unused]
        geometries, indices = parts[part_indices], feature_indices[part_indices]
        fields["feature"] = indices + 1
        source_fields = {name: values[indices] for name, values in layer.fields.items()}
    fields = {"rank": np.arange(1, len(geometries) + 1)} | fields
    for name, values in source_fields.items():
        # A GeoPackage ignores the case of names, and reserves "fid" and "geom".
        while make_text_key(name) in {"fid", "geom", *map(make_text_key, fields)}:
            name = f"source_{name}"
        fields[name] = values
    write_features(path, convert_to_coordinates(geometries, grid), fields, grid.crs)
