"""The weights of a sample's points, from the strata in its file or from the classes of a map."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, pluralize
from hypermargin.evaluation.assessment import Assessment
from hypermargin.evaluation.map_statistics import MapStatistics
from hypermargin.evaluation.stratified import SampleDesign, assess_sample
from hypermargin.io.labels.reference_points import ReferencePoints

_MAX_UNSAMPLED_FRACTION = 0.05


class SampledMap(NamedTuple):
    """A map whose `statistics` have probed the points of `sample` at `indices`."""

    sample: ReferencePoints
    indices: Any
    statistics: MapStatistics


def assess_sampled_maps(maps: Sequence[SampledMap]) -> Assessment:
    """Return the design-based assessment of `maps` together, each with strata of its own."""
    columns, stratum_count, sampled_size, map_size = [], 0, 0.0, 0.0
    unsampled_names: list[str] = []
    unsampled_size = 0.0
    for item in maps:
        truth, predicted, (strata, weights) = _weight_points(item)
        columns.append((truth, predicted, strata + stratum_count, weights))
        stratum_count += strata.max() + 1
        sampled_size += weights[predicted != 0].sum()
        sizes = _get_class_sizes(item.statistics)
        is_unsampled = (sizes > 0) & ~np.isin(item.statistics.classes, predicted)
        unsampled_names += map(item.sample.legend.get_name, item.statistics.classes[is_unsampled])
        unsampled_size += sizes[is_unsampled].sum()
        map_size += sizes.sum()
    truth, predicted, strata, weights = map(np.concatenate, zip(*columns, strict=True))
    names = ", ".join(Path(item.sample.name).name for item in maps)
    if not predicted.any():
        raise InputError(f"No point of {names} lies on a classified pixel. Check its CRS.")
    if unsampled_size > _MAX_UNSAMPLED_FRACTION * map_size:
        raise _make_unsampled_error(names, unsampled_names, unsampled_size / map_size)
    if all(item.sample.strata is not None for item in maps):
        method = "each weighted by the area that it represents in its stratum"
    else:
        method = (
            "weighted by the area of the class that they are mapped as. That is valid only if they "
            "were drawn at random, from the whole map or within its classes"
        )
    description = (
        f"Estimated from {pluralize(np.count_nonzero(predicted), 'sample point')} of {names}, "
        f"{method} (Olofsson and others, 2014)."
    )
    if outside_count := np.count_nonzero(predicted == 0):
        description += f" Another {outside_count:,} lie where the map has no class."
    if unsampled_names:
        description += (
            f" No point lies where the map has {format_list(unsampled_names)}, so the estimates "
            "for that class are unreliable."
        )
    assessment = assess_sample(
        truth, predicted, SampleDesign(strata, weights), maps[0].statistics.classes, description
    )
    # If the map covers only a part of the sample, the size of that part is itself an estimate.
    if (fraction := sampled_size / map_size) < (0.9 if outside_count else 0.99):
        scope = f"These figures speak only for the {fraction:.0%} of the map that was sampled."
        return replace(assessment, scope=scope)
    return assessment


def _make_unsampled_error(name: str, strata: Any, fraction: float) -> InputError:
    return InputError(
        f"{name} has no point with a reference class in {format_list(strata)}, which is "
        f"{fraction:.0%} of the map. Fill in some there, or draw a sample of this map with "
        "hypermargin sample."
    )


def _get_class_sizes(statistics: MapStatistics) -> np.ndarray:
    return statistics.pixel_counts if statistics.areas is None else statistics.areas


def _weight_points(item: SampledMap) -> tuple[np.ndarray, np.ndarray, SampleDesign]:
    """Return the reference and mapped classes of the points, and their design."""
    sample, indices, statistics = item
    predicted = np.zeros(len(sample.truth), statistics.classes.dtype)
    predicted[indices] = statistics.probed_map_classes
    is_used = np.isin(np.arange(len(predicted)), indices)
    if sample.strata is None or sample.stratum_sizes is None:
        is_used &= predicted != 0
        names = np.array(list(map(sample.legend.get_name, statistics.classes)))
        strata, sizes = np.searchsorted(statistics.classes, predicted), _get_class_sizes(statistics)
        areas = np.ones(len(strata))
    else:
        # A point outside this map still represents ground, which is then not counted.
        is_used |= (sample.truth != 0) & ~sample.is_inside(statistics.shape)
        names, starts, strata = np.unique(sample.strata, return_index=True, return_inverse=True)
        sizes, areas = sample.stratum_sizes[starts], np.ones(len(strata))
        if statistics.areas is not None:
            mean_area = statistics.areas.sum() / statistics.pixel_counts.sum()
            areas = mean_area * areas if sample.pixel_areas is None else sample.pixel_areas
    counts = np.bincount(strata[is_used], minlength=len(sizes))
    if (fraction := sizes[counts == 0].sum() / sizes.sum()) > _MAX_UNSAMPLED_FRACTION:
        raise _make_unsampled_error(sample.name, names[(counts == 0) & (sizes > 0)], fraction)
    strata = strata[is_used]
    weights = areas[is_used] * sizes[strata] / counts[strata]
    design = SampleDesign(np.unique(strata, return_inverse=True)[1], weights)
    return sample.truth[is_used], predicted[is_used], design
