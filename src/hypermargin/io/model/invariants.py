"""Relations between an object's fields that the field types in the schema cannot express.

Each check receives an object whose fields have valid types and shapes. Compiled kernels do not
check bounds, so every index that prediction follows is checked here.
"""

from typing import Any

import numpy as np

_MAX_RING_RADIUS = 10
_MAX_PIPELINES, _MAX_CHANNELS = 100, 4096
_MAX_DEGREE = 10**6  # a polynomial kernel's time is proportional to its degree


def check_kernel(kernel: Any) -> None:
    _require_invariant(kernel.name != "poly" or kernel.degree <= _MAX_DEGREE, "degree is too large")


def check_decision_functions(functions: Any) -> None:
    indptr, indices = functions.indptr, functions.indices
    vector_count, feature_count = functions.vectors.shape
    _require_invariant(
        len(indptr) == len(functions.biases) + 1 > 1
        and (indptr[0], indptr[-1]) == (0, len(indices))
        and np.all(indptr[1:] >= indptr[:-1]),
        "indptr does not partition indices",
    )
    _require_invariant(_are_indices(indices, vector_count), "indices are out of range")
    descents = np.flatnonzero(indices[1:] <= indices[:-1]) + 1
    _require_invariant(np.isin(descents, indptr).all(), "indices are not sorted")
    is_precomputed = functions.kernel.name == "precomputed"
    _require_invariant(is_precomputed == (feature_count == 0), "vectors do not suit the kernel")


def check_strategy(strategy: Any) -> None:
    _require_invariant(strategy.class_mask.any(), "class_mask excludes every class")
    _require_invariant(
        (strategy.code is not None) == (strategy.name in ("ovr", "ecoc")), "code is invalid"
    )


def check_svc(svc: Any) -> None:
    strategy, functions, class_count = svc.strategy_, svc.decision_functions_, len(svc.classes_)
    is_pairwise = strategy.name in ("ovo", "dag")
    if is_pairwise:
        function_count = class_count * (class_count - 1) // 2
    else:
        function_count = strategy.code.shape[1] if strategy.name == "ecoc" else class_count
    _require_invariant(
        len(functions.biases) == function_count, "decision_functions_ do not suit strategy_"
    )
    _require_invariant(
        svc.calibration_ is None or hasattr(svc.calibration_, "slopes") == is_pairwise,
        "calibration_ does not suit strategy_",
    )
    _check_kernel_inputs(svc)


def check_single_function(svm: Any) -> None:
    _require_invariant(len(svm.decision_functions_.biases) == 1, "there are several functions")
    _check_kernel_inputs(svm)


def _check_kernel_inputs(svm: Any) -> None:
    functions, feature_count = svm.decision_functions_, svm.n_features_in_
    if functions.kernel.name == "precomputed":
        _require_invariant(_are_indices(svm.support_, feature_count), "support_ is out of range")
    else:
        _require_invariant(len(functions.origin) == feature_count, "n_features_in_ is inconsistent")


def check_svccv(search: Any) -> None:
    best = search.best_estimator_
    _require_invariant(
        np.array_equal(best.classes_, search.classes_) and best.decision_function_shape == "ovr",
        "best_estimator_ has other classes or parameters",
    )


def check_proximal_svc(svc: Any) -> None:
    functions = svc.decision_functions_
    feature_count = svc.coef_.shape[1] if functions is None else len(functions.origin)
    _require_invariant(feature_count == svc.n_features_in_, "n_features_in_ is inconsistent")
    _check_output_count(svc)


def check_adaboost(model: Any) -> None:
    _require_invariant(np.all(model.estimator_weights_ > 0), "estimator_weights_ are not positive")
    for learner in model.estimators_:
        _check_weak_learner(learner, model.n_features_in_, len(model.classes_))


def check_voting_svm(learner: Any) -> None:
    _require_invariant(learner.svm.strategy_.name == "ovo", "svm is not one-against-one")


def check_numeric_term(term: Any) -> None:
    _require_invariant(len(term.effects) == len(term.knots) + 2, "effects do not suit knots")


def check_categorical_term(term: Any) -> None:
    _require_invariant(len(term.effects) == len(term.levels) + 2, "effects do not suit levels")


def check_additive_svc(model: Any) -> None:
    _require_invariant(np.all(model.costs_ > 0), "costs_ are not positive")
    _check_output_count(model)
    for pair in model.pair_terms_:
        _require_invariant(max(pair.variable_indices) < len(model.terms_), "a pair lacks a term")
        for index, bins, size in zip(
            pair.variable_indices, pair.slot_bins, pair.fractions.shape, strict=True
        ):
            _require_invariant(
                len(bins) == len(model.terms_[index].effects) and _are_indices(bins, size),
                "a pair's bins do not suit its terms",
            )


def check_band_record(record: Any) -> None:
    _require_invariant(max(record.numbers) <= record.count, "numbers are invalid")
    _require_invariant(
        record.names is None or len(record.names) == record.count, "names do not match count"
    )
    _require_invariant(record.scale is None or 0 < record.scale < np.inf, "scale is not positive")


def check_legend(legend: Any) -> None:
    _require_invariant(list(legend.ids) == sorted(legend.ids), "ids are not sorted")
    _require_invariant(len(set(legend.values)) == len(legend.ids), "two classes have the number 0")


def check_training_range(training_range: Any) -> None:
    _require_invariant(len(training_range.reference_spectra) > 0, "reference_spectra is empty")


def check_novelty_detector(detector: Any) -> None:
    _require_invariant(detector.prototypes.size > 0, "prototypes is empty")


def check_scene_classifier(model: Any) -> None:
    _require_invariant(model.classes_[0] > 0, "classes_ are not positive")
    _require_invariant(
        _are_indices(model.bands_used_, model.n_bands_), "bands_used_ is out of range"
    )
    _require_invariant(
        model.novelty_ is None or model.novelty_.halo <= model.reach_, "reach_ is too small"
    )
    if (reference := model.reference_) is not None:
        _require_invariant(
            len(reference.scene_spectra) > 0
            and np.array_equal(np.unique(reference.class_codes), range(len(model.classes_))),
            "reference_ lacks a class or the scene",
        )


def check_single_member(model: Any) -> None:
    """Check a scene classifier that wraps one fitted `estimator_`."""
    check_scene_classifier(model)
    _require_invariant(
        np.array_equal(model.estimator_.classes_, model.classes_), "estimator_ has other classes"
    )


def check_bagging(model: Any) -> None:
    check_scene_classifier(model)
    for bag in model.estimators_:
        _require_invariant(np.isin(bag.classes_, model.classes_).all(), "a bag has other classes")


def check_stage(stage: Any) -> None:
    if (offsets := stage.offsets) is not None:
        limit = max(_MAX_RING_RADIUS, len(offsets))
        _require_invariant(
            len(offsets) > 0
            and offsets.any(axis=1).all()
            and -limit <= offsets.min() <= offsets.max() <= limit,
            "offsets are no neighbourhood",
        )


def check_classic_spatialboost(model: Any) -> None:
    check_scene_classifier(model)
    class_count = len(model.classes_)
    _require_invariant(model.stages_[0].offsets is None, "the first stage has no margins to read")
    _require_invariant(class_count == 2 or not model.hard_margins_, "hard margins need two classes")
    margin_count = 1 if model.hard_margins_ else class_count
    for stage in model.stages_:
        is_spectral = stage.offsets is None
        feature_count = len(model.bands_used_) if is_spectral else margin_count * len(stage.offsets)
        _check_weak_learner(stage.learner, feature_count, class_count)


def check_pipeline(pipeline: Any) -> None:
    for operator in pipeline.operators:
        is_seeded = getattr(getattr(operator, "mean", operator), "seeded", False)
        _require_invariant(not is_seeded, "seed labels apply to margins, not to features")


def check_projection(projection: Any) -> None:
    _require_invariant(projection.axes.size > 0, "axes is empty")


def check_fourier_features(features: Any) -> None:
    _require_invariant(features.frequencies.size > 0, "frequencies is empty")


def check_kernel_machine(machine: Any) -> None:
    _require_invariant(machine.centres.size > 0, "centres is empty")


def check_probability_machine(machine: Any) -> None:
    _require_invariant(
        machine.svm.probability and machine.svm.calibration_, "svm is not calibrated"
    )


def check_spatialboost(model: Any) -> None:
    from hypermargin.spatial.spatialboost.pipelines import measure_pipelines

    check_scene_classifier(model)
    _require_invariant(
        len(model.ensembles_) == (1 if model.gate_ is None else 2), "gate_ does not suit ensembles_"
    )
    _require_invariant(len(model.pipelines_) <= _MAX_PIPELINES, "there are too many pipelines")
    band_count = len(model.bands_used_)
    sizes = measure_pipelines(model.pipelines_, band_count)
    _require_invariant(
        max(size.max_channel_count for size in sizes.values()) <= max(band_count, _MAX_CHANNELS),
        "a pipeline has too many channels",
    )
    for ensemble in model.ensembles_:
        _require_invariant(model.pipelines_.keys() >= set(ensemble.inputs), "a pipeline is missing")
        for machine in ensemble.machines:
            _require_invariant(
                machine.feature_count == sizes[machine.pipeline].channel_count,
                "a machine has another number of features than its pipeline",
            )
    _require_invariant(model.reach_ >= model.compute_halo(), "reach_ is too small")


def check_input_variable(variable: Any) -> None:
    size = 101 if variable.levels is None else len(variable.levels)
    _require_invariant(
        variable.profile is None or len(variable.profile.distribution) == size,
        "profile does not suit levels",
    )


def check_logistic_baseline(model: Any) -> None:
    width = model.encoder.count_outputs().sum()
    _require_invariant(width + 1 == len(model.coefficients), "encoder does not suit coefficients")


def check_encoded_classifier(model: Any) -> None:
    width = model.encoder_.count_outputs().sum()
    _require_invariant(
        model.recalibration_ is None or len(model.priors_) == 2, "recalibration_ needs two classes"
    )
    _require_invariant(width == model.estimator.n_features_in_, "encoder_ does not suit estimator")
    _require_invariant(np.all(model.priors_ > 0), "priors_ are not positive")
    _require_invariant(
        model.softmax_ is not None or hasattr(model.estimator, "predict_proba"),
        "estimator is not calibrated",
    )


def check_table_model(model: Any) -> None:
    classes = model.classes_.tolist()
    _require_invariant(
        len(classes) > 2 if model.positive is None else model.positive in classes,
        "positive is not a class",
    )
    _require_invariant(np.all(model.costs > 0), "costs are not positive")
    names = {variable.name for variable in model.variables}
    _require_invariant(len(names) == len(model.variables), "two variables have one name")
    encoder = getattr(model.estimator, "encoder_", None)
    _require_invariant((model.method == "additive") == (encoder is None), "method is another")
    for item in filter(None, [encoder, model.baseline and model.baseline.encoder]):
        for variable, column in zip(model.variables, item.columns_, strict=True):
            is_categorical = variable.levels is not None
            _require_invariant(is_categorical == ("levels" in column), "a variable has two types")


def _check_output_count(model: Any) -> None:
    class_count = len(model.classes_)
    expected = 1 if class_count == 2 else class_count
    _require_invariant(len(model.intercept_) == expected, "intercept_ does not suit classes_")


def _check_weak_learner(learner: Any, feature_count: int, class_count: int) -> None:
    """Check a learner that predicts class indices. A constant one takes any features."""
    estimator = getattr(learner, "svm", learner)
    _require_invariant(
        estimator.classes_.dtype.kind == "i" and _are_indices(estimator.classes_, class_count),
        "a learner's classes are out of range",
    )
    _require_invariant(
        getattr(estimator, "n_features_in_", feature_count) == feature_count,
        "a learner has another number of features",
    )


def _are_indices(values: np.ndarray, size: int) -> bool:
    return not values.size or bool(0 <= values.min() <= values.max() < size)


def _require_invariant(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
