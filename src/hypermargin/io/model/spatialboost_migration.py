"""The migration of format 2's SpatialBoost, whose features were named views, to pipelines."""

from collections.abc import Callable
from typing import Any

import numpy as np

type Node = dict[str, Any]

_BASES = {"principal": "leading principal components", "quiet": "guide", "shape": "spectral shape"}


def migrate_spatialboost(state: Node, read_array: Callable[[Node], np.ndarray]) -> Node:
    """Return the fields of a format 3 SpatialBoost that predicts as the format 2 `state` does."""
    state = state | {"smoothing": "auto"}
    if "components_" not in state:
        return state
    components = state.pop("components_")["state"]
    pipelines = _make_component_pipelines(components, read_array)
    machines = []
    for node in state.pop("machines_"):
        old = dict(node["state"])
        view = old.pop("view")
        if node["object"] == "PixelMachine":
            scaler = old["scaler"]["state"]
            rescale = _make_node("Rescale", origin=scaler["low"], gain=scaler["gain"])
            name, pipeline = "scaled bands", _make_pipeline("bands", rescale)
            machine = _make_node("ProbabilityMachine", svm=old["svm"], weight=old["share"])
        else:
            name, pipeline = view, _make_view_pipeline(view, components)
            projection = _make_node("Projection", origin=old.pop("origin"), axes=old.pop("axes"))
            machine = _make_node("KernelMachine", projection=projection, **old)
        pipelines[name], machine["state"]["pipeline"] = pipeline, name
        machines.append(machine)

    poolings = []
    for pair in state.pop("pooling_"):
        node, weight = pair["tuple"]
        old = node["state"]
        edge_scale = old["looseness"] * components["edge"]
        mean = _make_mean("guide", edge_scale, old["power"], old["spacings"], old["anchored"])
        poolings.append({"tuple": [mean, weight]})
    ensemble = _make_node(
        "Ensemble",
        machines=machines,
        unpooled_weight=state.pop("own_share_"),
        poolings=poolings,
        offsets=np.zeros(len(read_array(state["classes_"])), np.float32),
        gate=None,
    )
    state["inverse_temperature_"] = state.pop("sharpness_")
    return state | {
        "pipelines_": {"dict": [list(item) for item in pipelines.items()]},
        "ensembles_": [ensemble],
        "gate_": None,
        "smoothing_": None,
    }


def _make_component_pipelines(
    components: Node, read_array: Callable[[Node], np.ndarray]
) -> dict[str, Node]:
    principal, spreads, mean = (read_array(components[k]) for k in ("principal", "spreads", "mean"))

    def make_projection(axes: Any) -> Node:
        return _make_node("Projection", origin=components["centre"], axes=axes)

    with np.errstate(all="ignore"):  # the schema refuses a result that is not finite
        whitening_axes = principal[:, : len(spreads)] / spreads
    guide_count = components["settings"]["state"]["guide_count"]
    return {
        "MNF components": _make_pipeline("bands", make_projection(components["quiet"])),
        "guide": _make_pipeline("MNF components", _make_node("LeadingChannels", count=guide_count)),
        "denoised guide": _make_pipeline(
            "guide", _make_mean("guide", components["edge"], 1, {"tuple": [1]})
        ),
        _BASES["principal"]: _make_pipeline("bands", make_projection(whitening_axes)),
        _BASES["shape"]: _make_pipeline(
            "bands",
            make_projection(principal[:, : len(mean)]),
            _make_node("Rescale", origin=-mean, gain=np.ones_like(mean)),
            _make_node("UnitNorm", min_norm=components["dimmest"]),
            _make_node("LeadingChannels", count=len(spreads)),
        ),
    }


def _make_view_pipeline(view: str, components: Node) -> Node:
    settings = components["settings"]["state"]

    def make_mean(guide: str, edge: str, weights: str, spacings: str) -> Node:
        relative_scale, power = settings[weights]["tuple"]
        return _make_mean(guide, relative_scale * components[edge], power, settings[spacings])

    match view.split():
        case ["spectrum"]:
            origin, axes = components["centre"], components["principal"]
            return _make_pipeline("bands", _make_node("Projection", origin=origin, axes=axes))
        case ["region", "mean"]:
            mean = make_mean("denoised guide", "clean_edge", "region_weights", "spacings")
            return _make_pipeline("MNF components", mean)
        case [basis, "profile"]:
            profile = _make_node("MorphologicalProfile", opening_count=settings["opening_count"])
            return _make_pipeline(_BASES[basis], profile)
        case [basis, "pooled", "profile"]:
            return _make_pipeline(
                _BASES[basis],
                _make_node("MorphologicalProfile", opening_count=settings["opening_count"] - 1),
                make_mean("guide", "edge", "profile_weights", "profile_spacings"),
            )
        case [basis, "distribution"]:
            return _make_pipeline(
                _BASES[basis],
                _make_node("FourierFeatures", frequencies=dict(components["waves"]["dict"])[basis]),
                make_mean("guide", "edge", "distribution_weights", "spacings"),
            )
    raise ValueError(f"it holds the unknown view {view[:60]!r}")


def _make_mean(
    guide: str, edge_scale: float, power: int, spacings: Node, seeded: bool = False
) -> Node:
    fields = {"edge_scale": edge_scale, "power": power, "spacings": spacings, "seeded": seeded}
    return _make_node("EdgeAwareMean", guide=guide, **fields)


def _make_pipeline(source: str, *operators: Node) -> Node:
    return _make_node("Pipeline", source=source, operators=list(operators))


def _make_node(tag: str, **state: Any) -> Node:
    return {"object": tag, "state": state}
