"""A map's statistics and accuracy as plain values, and the warnings that they call for."""

from typing import Any

import numpy as np

from hypermargin.core.formatting import format_option, pluralize
from hypermargin.evaluation.assessment import Assessment
from hypermargin.evaluation.map_statistics import MapStatistics
from hypermargin.io.legend import Legend

MIN_UNKNOWN_FRACTION = 0.03  # about this much of a scene is flagged without cause
_MAX_LISTED_PAIRS = 3


def summarize_map(
    legend: Legend,
    classes: np.ndarray,
    statistics: MapStatistics | None,
    accuracy: Assessment | None,
    **class_columns: np.ndarray | None,
) -> dict[str, Any]:
    """Return the accuracy, and one entry per class with any `class_columns` of `classes`."""
    summary: dict[str, Any] = {}
    if statistics:
        class_columns |= {
            "pixels": statistics.pixel_counts,
            "share": statistics.class_fractions,
            "area_m2": statistics.areas,
        }
    columns = _index_by_class(classes, class_columns)
    if accuracy:
        classes = accuracy.confusion.classes  # test labels may hold classes that the map lacks
        untested_ids = [] if accuracy.source == "sample" else list(accuracy.untested_classes)
        summary = accuracy.summary()
        summary["untested_classes"] = list(map(legend.get_name, untested_ids))
        has_areas = statistics is not None and statistics.areas is not None
        columns |= _index_by_class(classes, accuracy.summarize_classes(has_areas))
    values = dict(zip(legend.ids, legend.values, strict=True))
    summary["classes"] = [
        {
            "value": values[class_id],
            "name": legend.get_name(class_id),
            "colour": legend.get_colour(class_id),
        }
        | {name: column.get(class_id, 0) for name, column in columns.items()}
        for class_id in classes.tolist()
    ]
    return summary


def _index_by_class(
    ids: np.ndarray, columns: dict[str, np.ndarray | None]
) -> dict[str, dict[int, Any]]:
    """Convert each column that is not None to a dict keyed by the class `ids`."""
    return {
        name: dict(zip(ids.tolist(), values.tolist(), strict=True))
        for name, values in columns.items()
        if values is not None
    }


def describe_novel_pixels(statistics: MapStatistics) -> list[str]:
    """Return a warning if much of the map is unknown ground."""
    fraction = statistics.unknown_pixel_count / statistics.valid_pixel_count
    if fraction < MIN_UNKNOWN_FRACTION:
        return []
    text = f"{fraction:.0%} of the scene is unknown ground, unlike any labelled pixel."
    if statistics.reject_unknown:
        return [f"{text} It is left out of the map."]
    return [
        f"{text} The map gives it the nearest class, which may be wrong. Label it, mask it, or "
        f"leave it out with {format_option('reject_unknown', True)}."
    ]


def describe_label_audit(audit: dict[str, Any]) -> list[str]:
    """Return warnings on contradicted labels and inseparable classes, from an audit's summary."""
    warnings = []
    if contradicted := audit["contradicted"]:
        area = contradicted[0]
        name = f"feature {area['feature']}" if area["feature"] else "the one"
        warnings.append(
            f"Held-out models contradict {len(contradicted):,} of "
            f"{pluralize(audit['tested_areas'], 'labelled area')}. First check {name} at row "
            f"{area['row']}, column {area['column']} of {area['scene']}: it is labelled "
            f"{area['class']}, but looks like {area['predicted_class']}."
        )
    if pairs := audit["inseparable_pairs"]:
        names = "; ".join(" and ".join(pair["classes"]) for pair in pairs[:_MAX_LISTED_PAIRS])
        if len(pairs) > _MAX_LISTED_PAIRS:
            names += f"; and {pluralize(len(pairs) - _MAX_LISTED_PAIRS, 'other pair')}"
        warnings.append(
            f"These classes cannot be told apart: {names}. "
            "Check their labels, label more of them, or merge them."
        )
    return warnings
