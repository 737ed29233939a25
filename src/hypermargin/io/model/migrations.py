"""Migrations, each of which rewrites the JSON of one format version as the next version's.

A migration uses literal values only, so that it keeps working when the code's defaults change.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hypermargin.io.model.spatialboost_migration import migrate_spatialboost

type Node = dict[str, Any]
"""An encoded object: ``{"object": TAG, "state": {FIELD: VALUE}}``.

A migration may put a NumPy array that it computes in the place of a value.
"""
type ArrayReader = Callable[[int], np.ndarray]

_FORMAT_2_TAGS = {
    "Encoder": "TableEncoder",
    "Machines": "DecisionFunctions",
    "Scheme": "MulticlassStrategy",
    "Variable": "InputVariable",
}

_TERM_FIELDS = {"shares": "fractions", "missing_share": "missing_fraction"}
_PROXIMAL_FIELDS = {"machines_": "decision_functions_", "present_": "class_mask_"}
_FORMAT_2_FIELDS = {
    "CategoricalTerm": _TERM_FIELDS,
    "ClassicSpatialBoost": {"hard_": "hard_margins_"},
    "DecisionFunctions": {"starts": "indptr", "members": "indices"},
    "MulticlassStrategy": {"present": "class_mask"},
    "NumericTerm": _TERM_FIELDS,
    "ProximalSVC": _PROXIMAL_FIELDS,
    "ReducedSVC": _PROXIMAL_FIELDS,
    "SVC": {"scheme_": "strategy_", "machines_": "decision_functions_"},
    "TableEncoder": {"owners_": "source_column_indices_"},
    "TrainingRange": {
        "brightest": "max_brightness",
        "dimmest": "min_brightness",
        "examples": "reference_spectra",
        "limit": "max_distance",
        "rest": "residual_variance",
    },
}

# The values that release 0.1.0 had in its code, for objects with the field that is named first.
_FORMAT_1_CONSTANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "Components": (
        "principal",
        {
            "settings": {
                "object": "ViewSettings",
                "state": {
                    "guide_count": 8,
                    "opening_count": 4,
                    "spacings": {"tuple": [1, 2, 4, 8, 8, 4, 2, 1]},
                    "profile_spacings": {"tuple": [1, 2, 4, 4, 2, 2, 1, 1]},
                    "region_weights": {"tuple": [1.0, 2]},
                    "profile_weights": {"tuple": [1.0, 2]},
                    "distribution_weights": {"tuple": [1.2, 1]},
                },
            }
        },
    ),
    "MajorityFilter": ("estimator_", {"centre_weight_": 0.25}),
    "PairCalibration": ("slopes", {"min_probability": 1e-7}),
    "SpatialBagging": ("estimators_", {"tie_break_weight_": 1e-5}),
    "TrainingRange": (
        "max_distance",
        {"tempering_start": 1.5, "tempering_rate": 2.0, "tempering_max_excess": 2.3},
    ),
}


def _migrate_format_1(node: Node, read_array: ArrayReader) -> Node:
    """Drop the module path, rename tags and fields, and add the prediction constants."""
    tag: str = _FORMAT_2_TAGS.get(node["object"]) or node["object"]
    renamed = _FORMAT_2_FIELDS.get(tag, {})
    state = {renamed.get(name, name): value for name, value in node["state"].items()}
    if len(state) < len(node["state"]):
        raise ValueError(f"a {tag} has fields of two format versions")
    fitted_field, constants = _FORMAT_1_CONSTANTS.get(tag, ("", {}))
    if fitted_field in state:
        state |= constants
    if tag == "Euclidean":  # `prepare` computes these, and format 1 saved them if it had run
        state = {name: state[name] for name in state.keys() - {"_weights", "_squares"}}
    if tag == "TableEncoder" and "columns_" in state:
        keys = {"has_gaps": "has_missing", "spread": "std"}
        state["columns_"] = [
            {"dict": [[keys.get(key, key), value] for key, value in column["dict"]]}
            for column in state["columns_"]
        ]
    return {"object": tag, "state": state}


def _migrate_format_2(node: Node, read_array: ArrayReader) -> Node:
    """Express SpatialBoost's features as pipelines of general operators."""
    if node["object"] != "SpatialBoost":
        return node
    state = migrate_spatialboost(node["state"], lambda value: read_array(value["array"]))
    return node | {"state": state}


def _migrate_format_3(node: Node, read_array: ArrayReader) -> Node:
    """Add the band names, the offset and the calibration, none of which earlier models had."""
    if node["object"] != "BandRecord":
        return node
    return node | {"state": node["state"] | {"offset": None, "names": None, "is_calibrated": False}}


def _migrate_format_4(node: Node, read_array: ArrayReader) -> Node:
    """Move a scene classifier's distance from `range_` to a novelty detector with one prototype.

    That distance is Mahalanobis's on the leading axes, plus one pooled residual.
    """
    if "range_" not in node["state"]:
        return node
    fields = dict(node["state"]["range_"]["state"])
    low, high = (read_array(fields[name]["array"]) for name in ("low", "high"))
    origin, axes, variances = (
        read_array(fields.pop(name)["array"]) for name in ("centre", "axes", "variances")
    )
    if len(axes) > 8192:
        raise ValueError("range_ has too many bands")
    gain = np.divide(1, high - low, out=np.zeros(len(low)), where=high - low > 1.2e-38)
    residual_axes = (np.eye(len(axes)) - axes @ axes.T) / fields.pop("residual_variance") ** 0.5
    projection = gain[:, None] * np.hstack([axes / np.sqrt(variances), residual_axes])
    start = fields.pop("tempering_start")
    detector = {
        "origin": origin,
        "axes": projection.astype(np.float32),
        "prototypes": np.zeros((1, projection.shape[1]), np.float32),
        "threshold": start * max(fields.pop("max_distance"), 1e-6),
        "halo": 0,
        "isolation_weight": 1.0,
        "error_exponent": 0.0,
        "min_error_probability": 1.0,
        "tempering_rate": fields.pop("tempering_rate") * start,
        "tempering_max_excess": fields.pop("tempering_max_excess") / start,
    }
    new_fields = {
        "range_": {"object": "TrainingRange", "state": fields},
        "novelty_": {"object": "NoveltyDetector", "state": detector},
        "reference_": None,
        "training_pixels_": None,
    }
    return node | {"state": node["state"] | new_fields}


def _migrate_format_5(node: Node, read_array: ArrayReader) -> Node:
    """Add pair terms, and what validating a table model needs; earlier models had none of it."""
    new_fields: dict[str, Any] = {
        "AdditiveSVC": {"interactions": None}
        | ({"pair_terms_": []} if "terms_" in node["state"] else {}),
        "InputVariable": {"profile": None},
        "EncodedClassifier": {"recalibration_": None},
        "TableModel": {
            "class_counts": None,
            "baseline": None,
            "recalibration": None,
            "fingerprints": [],
        },
    }
    return node | {"state": node["state"] | new_fields.get(node["object"], {})}


MIGRATIONS: dict[int, Callable[..., Node]] = {
    1: _migrate_format_1,
    2: _migrate_format_2,
    3: _migrate_format_3,
    4: _migrate_format_4,
    5: _migrate_format_5,
    6: lambda node, read_array: node,  # format 7 only adds tags
}
"""For each earlier format version, the function that migrates one object to the next version."""

VERSION = max(MIGRATIONS) + 1


def migrate_tree(tree: Any, version: int, read_array: ArrayReader) -> Any:
    """Return the JSON `tree` of format `version` in the current format."""
    for source_version in range(version, VERSION):
        tree = _map_objects(partial(MIGRATIONS[source_version], read_array=read_array), tree)
    return tree


def _map_objects(migrate: Callable[[Node], Node], value: Any) -> Any:
    """Apply `migrate` to every encoded object in `value`, innermost first."""
    match value:
        case list():
            return [_map_objects(migrate, item) for item in value]
        case {"object": str(), "state": dict(state)}:
            fields = {name: _map_objects(migrate, item) for name, item in state.items()}
            return migrate(value | {"state": fields})
        case dict():
            return {key: _map_objects(migrate, item) for key, item in value.items()}
    return value
