"""The scene classifiers that can be selected by name."""

from typing import Any

from sklearn.base import clone

from hypermargin.boosting.adaboost import AdaBoostSVC
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.spatial.bagging import SpatialBagging
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.classic.classifier import ClassicSpatialBoost
from hypermargin.spatial.majority import MajorityFilter
from hypermargin.spatial.pixel import PixelClassifier
from hypermargin.spatial.spatialboost.classifier import SpatialBoost, parse_smoothing


def _make_forest(random_state: int) -> PixelClassifier:
    from sklearn.ensemble import RandomForestClassifier  # slow to import

    forest = RandomForestClassifier(100, n_jobs=-1, random_state=random_state)
    return PixelClassifier(forest, random_state=random_state)


_METHOD_FACTORIES: dict[str, Any] = {
    "spatialboost": SpatialBoost,
    "classic": ClassicSpatialBoost,
    "adaboost": lambda random_state: PixelClassifier(AdaBoostSVC(), random_state=random_state),
    "svm": PixelClassifier,
    "majority": MajorityFilter,
    "forest": _make_forest,
}


def make_classifier(
    method: Any, bags: int | None = None, seed: int = 0, smoothing: float | str = "auto"
) -> SceneClassifier:
    """Return an unfitted scene classifier for `method`, a name or any classifier."""
    if isinstance(method, SceneClassifier):
        model = clone(method)
    elif hasattr(method, "fit"):
        model = PixelClassifier(method, random_state=seed)
    elif method in _METHOD_FACTORIES:
        model = _METHOD_FACTORIES[method](random_state=seed)
    else:
        raise InputError(
            f"There is no method named {method!r}. Use {', '.join(_METHOD_FACTORIES)}."
        )
    if (fixed_smoothing := parse_smoothing(smoothing)) is not None:
        if not isinstance(model, SpatialBoost):
            raise InputError(
                f"{format_option('smoothing')} applies to spatialboost, not to "
                f"{describe_method(model)}. Omit it, or use {format_option('min_area')}."
            )
        model.set_params(smoothing=fixed_smoothing)
    return model if bags is None else SpatialBagging(model, bags, random_state=seed)


def describe_method(model: Any) -> str:
    """Return a short description of the scene classifier `model`."""
    if isinstance(model, SpatialBagging):
        return f"{model.n_bags} bags of {describe_method(model.estimator)}"
    if isinstance(model, MajorityFilter):
        base_description = describe_method(model.estimator or PixelClassifier())
        return f"{base_description} with a {model.size}×{model.size} majority filter"
    if isinstance(model, PixelClassifier):
        return f"pixel {'SVM' if model.estimator is None else type(model.estimator).__name__}"
    return "SpatialBoost" if model is None else type(model).__name__
