"""The model format: every tag that a file may hold, with its class and its fields.

A field is saved under its attribute's name. To add, remove or rename a tag or a field, add a
migration; classes and modules can be renamed without one. See ``docs/model-format.md``.
"""

import numpy as np

from hypermargin.io.legend import MAX_ID
from hypermargin.io.model import invariants
from hypermargin.io.model.fields import (
    FieldType,
    Record,
    match_any,
    match_array,
    match_bool,
    match_dict,
    match_float,
    match_integer,
    match_object,
    match_optional,
    match_real,
    match_scalar,
    match_sequence,
    match_size,
    match_sorted_array,
    match_template,
    match_text,
    match_tuple,
    match_union,
)

_F32, _F64, _INT = np.float32, np.float64, np.signedinteger

_TEXT, _REAL, _COUNT = match_text(), match_real(), match_integer(0)
_NON_NEGATIVE, _POSITIVE = match_real(0), match_real(float(np.finfo(_F64).smallest_subnormal))
_FRACTION = match_real(0, 1 + 1e-3)
# Limits far beyond any fitted value, which keep a file from requesting unbounded work or overflow.
_FACTOR = match_real(1e-9, 1e9)
_BOUNDED_INTEGER = match_integer(1, 10**6)
_SPACINGS = match_sequence(tuple, match_union(*(match_integer(2**n, 2**n) for n in range(11))))
_POWER = match_integer(1, 8)

_TEXT_LIST = match_sequence(list, _TEXT)
_LEVELS = match_sequence(list, _TEXT, unique=True)
_LABELS = match_sorted_array(None, "classes", min_size=2)
_FEATURE_NAMES = {"feature_names_in_": match_sequence(np.ndarray, _TEXT, "features", unique=True)}
_CLASSIFIER = {"n_features_in_": match_size("features"), "classes_": _LABELS}
_ROUNDS = match_sequence(
    list, match_dict(match_any, learner=_TEXT, error=match_float, weight=_REAL)
)

_CLASSIFIER_TAGS = "SVC NuSVC SVCCV ProximalSVC ReducedSVC AdaBoostSVC AdditiveSVC"
_SCENE_TAGS = "SpatialBoost ClassicSpatialBoost PixelClassifier MajorityFilter SpatialBagging"

_PROXIMAL_PARAMETERS = "C class_weight coef0 degree gamma kernel"
_PROXIMAL = _CLASSIFIER | {
    "C_": match_float,
    "class_mask_": match_array(np.bool, "classes"),
    "coef_": match_array(_F64, "functions", None),
    "intercept_": match_array(_F64, "functions"),
    "decision_functions_": match_optional(match_object("DecisionFunctions", "functions")),
    "loo_score_": match_float,
}
_PROXIMAL_OPTIONAL = _FEATURE_NAMES | {"support_": match_array(_INT, None)}

_LIBSVM_PARAMETERS = "cache_size coef0 degree gamma kernel max_iter n_jobs shrinking tol verbose"
_SVC_PARAMETERS = "break_ties class_weight decision_function_shape probability random_state"
_LIBSVM: dict[str, FieldType] = {
    "n_features_in_": match_size("features"),
    "kernel": match_scalar,
    "n_jobs": match_optional(match_union(match_integer(), match_bool, _REAL)),
    "decision_functions_": match_object("DecisionFunctions", "functions", "vectors"),
    "support_": match_array(_INT, "vectors"),
    "shape_fit_": match_tuple(_COUNT, _COUNT),
    "fit_status_": match_integer(0, 1),
}
_SVC = (
    _CLASSIFIER
    | _LIBSVM
    | {
        "break_ties": match_scalar,
        "decision_function_shape": match_scalar,
        "probability": match_scalar,
        "strategy_": match_object("MulticlassStrategy", "classes"),
        "calibration_": match_optional(
            match_object("PairCalibration SoftmaxCalibration", "functions", "classes")
        ),
        "class_weight_": match_array(_F64, "classes", finite=False),
        "n_support_": match_array(_INT, "classes"),
        "n_iter_": match_array(_INT, None),
    }
)

_SVM_RECORDS = {
    "Kernel": Record(
        "svm.kernels.functions:Kernel",
        {
            "name": match_text("linear|poly|rbf|sigmoid|precomputed"),
            "gamma": _NON_NEGATIVE,
            "degree": _COUNT,
            "coef0": _REAL,
        },
        check=invariants.check_kernel,
    ),
    "DecisionFunctions": Record(
        "svm.decision_functions:DecisionFunctions",
        {
            "kernel": match_object("Kernel"),
            "origin": match_array(_F64, "features"),
            "vectors": match_array(_F64, "vectors", "features", sparse=True),
            "indptr": match_array(_INT, None),
            "indices": match_array(_INT, "entries"),
            "weights": match_array(_F64, "entries"),
            "biases": match_array(_F64, "functions"),
        },
        check=invariants.check_decision_functions,
    ),
    "MulticlassStrategy": Record(
        "svm.multiclass:MulticlassStrategy",
        {
            "name": match_text("ovo|dag|ovr|ecoc|weston_watkins|crammer_singer"),
            "class_mask": match_array(np.bool, "classes"),
            "code": match_optional(match_array(_F64, "classes", None)),
        },
        check=invariants.check_strategy,
    ),
    "PairCalibration": Record(
        "svm.calibration:PairCalibration",
        {
            "slopes": match_array(_F64, "functions"),
            "offsets": match_array(_F64, "functions"),
            "min_probability": match_real(1e-300, 0.5),
        },
    ),
    "SoftmaxCalibration": Record(
        "svm.calibration:SoftmaxCalibration",
        {"scale": _REAL, "offsets": match_array(_F64, "classes")},
    ),
    **{
        tag: Record(
            f"svm.{module}:{tag}",
            _SVC,
            f"{_LIBSVM_PARAMETERS} {_SVC_PARAMETERS} {parameters}",
            _FEATURE_NAMES,
            invariants.check_svc,
        )
        for tag, module, parameters in [
            ("SVC", "svc", "C code multiclass"),
            ("NuSVC", "nu_svc", "nu"),
        ]
    },
    **{
        tag: Record(
            f"svm.{module}:{tag}",
            _LIBSVM | {"n_support_": match_array(_INT, 1), "n_iter_": _COUNT},
            f"{_LIBSVM_PARAMETERS} {parameters}",
            _FEATURE_NAMES,
            invariants.check_single_function,
        )
        for tag, module, parameters in [
            ("SVR", "svr", "C epsilon"),
            ("NuSVR", "svr", "C nu"),
            ("OneClassSVM", "one_class", "nu"),
        ]
    },
    "SVCCV": Record(
        "svm.tuning:SVCCV",
        parameters="Cs class_weight coef0 cv degree gammas kernel n_jobs probability "
        "random_state tol",
        fields=_CLASSIFIER
        | {
            "kernel": match_scalar,
            "probability": match_scalar,
            "Cs_": match_array(_F64, "Cs"),
            "gammas_": match_array(_F64, "gammas"),
            "scores_": match_array(_F64, "Cs", "gammas", finite=False),
            "C_": _REAL,
            "gamma_": _REAL,
            "best_score_": match_float,
            "best_estimator_": match_object("SVC", "features"),
        },
        optional=_FEATURE_NAMES,
        check=invariants.check_svccv,
    ),
    "ProximalSVC": Record(
        "svm.proximal:ProximalSVC",
        _PROXIMAL,
        _PROXIMAL_PARAMETERS,
        _PROXIMAL_OPTIONAL,
        invariants.check_proximal_svc,
    ),
    "ReducedSVC": Record(
        "svm.proximal:ReducedSVC",
        _PROXIMAL,
        f"{_PROXIMAL_PARAMETERS} random_state subset",
        _PROXIMAL_OPTIONAL,
        invariants.check_proximal_svc,
    ),
}

_BOOSTING_RECORDS = {
    "OneClass": Record("boosting.learners:OneClass", {"classes_": match_array(_INT, 1)}),
    "VotingSVM": Record(
        "boosting.learners:VotingSVM",
        {
            "svm": match_object("SVC", "functions"),
            "calibration": match_object("PairCalibration", "functions"),
        },
        check=invariants.check_voting_svm,
    ),
    "AdaBoostSVC": Record(
        "boosting.adaboost:AdaBoostSVC",
        parameters="C estimator gamma n_estimators n_jobs random_state resample subset",
        fields=_CLASSIFIER
        | {
            "estimators_": match_sequence(
                list, match_object(f"OneClass {_CLASSIFIER_TAGS}"), "rounds", min_size=1
            ),
            "estimator_weights_": match_array(_F64, "rounds"),
            "estimator_errors_": match_array(_F64, "rounds"),
            "rounds_": _ROUNDS,
        },
        optional=_FEATURE_NAMES,
        check=invariants.check_adaboost,
    ),
}

_TERM = {
    "name": _TEXT,
    "effects": match_array(_F64, None, "outputs"),
    "fractions": match_array(_F64, None, finite=False),
    "missing_fraction": _FRACTION,
}

_ADDITIVE_RECORDS = {
    "NumericTerm": Record(
        "additive.terms:NumericTerm",
        _TERM
        | {
            "knots": match_sorted_array(_F64, None),
            "extrapolates": match_bool,
            "edges": match_array(_F64, None, finite=False),
        },
        check=invariants.check_numeric_term,
    ),
    "CategoricalTerm": Record(
        "additive.terms:CategoricalTerm",
        _TERM | {"levels": _LEVELS},
        check=invariants.check_categorical_term,
    ),
    "PairTerm": Record(
        "additive.pairs.terms:PairTerm",
        {
            "variable_indices": match_tuple(_COUNT, _COUNT),
            "slot_bins": match_tuple(match_array(_INT, None), match_array(_INT, None)),
            "effects": match_array(_F64, "rows", "columns", "outputs"),
            "fractions": match_array(_F64, "rows", "columns"),
        },
    ),
    "AdditiveSVC": Record(
        "additive.classifier:AdditiveSVC",
        parameters="C categorical costs extrapolation interactions knots loss monotone n_jobs "
        "n_knots n_rounds random_state",
        fields=_CLASSIFIER
        | {
            "terms_": match_sequence(
                list, match_object("NumericTerm CategoricalTerm", "outputs"), "features"
            ),
            "pair_terms_": match_sequence(list, match_object("PairTerm", "outputs")),
            "columns_": match_optional(match_sequence(list, match_any, "features", unique=True)),
            "intercept_": match_array(_F64, "outputs"),
            "importances_": match_array(_F64, "features", "outputs"),
            "costs_": match_array(_F64, "classes", finite=False),
            "seed_": _COUNT,
        },
        check=invariants.check_additive_svc,
    ),
}

_SELECTION_RECORDS = {
    "SubsetSelector": Record(
        "selection.selector:SubsetSelector",
        parameters="checkpoint criterion cv feature_groups forced max_features max_subsets "
        "n_features n_jobs random_state scoring search time_budget",
        fields={
            "n_features_in_": match_size("features"),
            "support_": match_array(np.bool, "features"),
            "n_features_": _COUNT,
            "n_subsets_": _COUNT,
            "complete_": match_bool,
            "score_": match_float,
            "measure_": _TEXT,
            "path_": match_sequence(
                list,
                match_dict(
                    size=_COUNT,
                    score=match_float,
                    error=match_float,
                    columns=match_sequence(list, _COUNT),
                ),
            ),
        },
        optional=_FEATURE_NAMES
        | {"_sklearn_output_config": match_dict(match_text("default|pandas|polars"))},
    ),
    **{
        tag: Record(f"{module}:{tag}", parameters=parameters)
        for tag, module, parameters in [
            ("Ranking", "selection.searches.sequential", ""),
            ("Forward", "selection.searches.sequential", ""),
            ("Backward", "selection.searches.sequential", ""),
            ("FloatingForward", "selection.searches.sequential", ""),
            ("FloatingBackward", "selection.searches.sequential", ""),
            ("PlusMinus", "selection.searches.sequential", "minus plus"),
            ("Bidirectional", "selection.searches.sequential", ""),
            ("Beam", "selection.searches.sequential", "width"),
            ("Exhaustive", "selection.searches.optimal", ""),
            ("BranchAndBound", "selection.searches.optimal", ""),
            ("ApproximateBranchAndBound", "selection.searches.optimal", "threshold tolerance"),
            ("RandomSequential", "selection.searches.stochastic", "restarts"),
            (
                "Genetic",
                "selection.searches.stochastic",
                "generations mutation patience population",
            ),
            ("Euclidean", "selection.criteria.separability", ""),
            ("Scatter", "selection.criteria.separability", ""),
            ("Bhattacharyya", "selection.criteria.separability", "pooled_rows"),
            ("JeffriesMatusita", "selection.criteria.separability", "pooled_rows"),
            ("Correlation", "selection.criteria.dependence", ""),
            ("MutualInformation", "selection.criteria.dependence", "bins"),
            ("MRMR", "selection.criteria.dependence", "bins"),
            ("JointInformation", "selection.criteria.dependence", "bins"),
            ("ProximalWrapper", "selection.criteria.proximal", "C scoring standardise"),
            (
                "RBFWrapper",
                "selection.criteria.rbf",
                "C class_weight gamma scoring standardise tol",
            ),
            ("Wrapper", "selection.criteria.wrappers", "estimator scoring"),
            ("OutOfBagAUC", "additive.reduction", "categorical n_bootstrap random_state"),
        ]
    },
}

# "bands" counts a scene's bands, and "features" those of them that held data in training.
_SCENE_CLASSIFIER: dict[str, FieldType] = {
    "classes_": match_sorted_array(_INT, "classes", min_size=2),
    "n_bands_": match_size("bands"),
    "bands_used_": match_sorted_array(_INT, "features"),
    "bands_": match_optional(match_object("BandRecord", "bands")),
    "legend_": match_optional(match_object("Legend")),
    "range_": match_object("TrainingRange", "features"),
    "novelty_": match_optional(match_object("NoveltyDetector", "features")),
    "reference_": match_optional(match_object("SceneReference", "features")),
    "training_pixels_": match_optional(match_object("TrainingPixels")),
    "reach_": match_integer(0, 2**31),
    "rounds_": _ROUNDS,
}
_BAND_SCALER = match_object("BandScaler", "features")

_SCENE_RECORDS = {
    "BandRecord": Record(
        "io.raster.band_record:BandRecord",
        {
            "count": match_integer(1),
            "numbers": match_sequence(tuple, match_integer(1), "bands", min_size=1, unique=True),
            "wavelengths": match_optional(match_sequence(tuple, _REAL, "bands")),
            "dtype": _TEXT,
            "nodata": match_optional(match_float),
            "scale": match_optional(match_float),
            "offset": match_optional(_REAL),
            "names": match_optional(match_sequence(tuple, _TEXT, "all bands")),
            "is_calibrated": match_bool,
        },
        check=invariants.check_band_record,
    ),
    "Legend": Record(
        "io.legend:Legend",
        {
            "ids": match_sequence(tuple, match_integer(1, MAX_ID), "classes", unique=True),
            "names": match_sequence(tuple, _TEXT, "classes"),
            "colours": match_sequence(tuple, match_text("#[0-9a-fA-F]{6}"), "classes"),
            "numbers": match_sequence(
                tuple, match_optional(match_integer(-np.inf, np.inf)), "classes"
            ),
        },
        check=invariants.check_legend,
    ),
    "BandScaler": Record(
        "spatial.ranges:BandScaler",
        {"low": match_array(_F32, "features"), "gain": match_array(_F32, "features")},
    ),
    "TrainingRange": Record(
        "spatial.ranges:TrainingRange",
        {
            "low": match_array(_F32, "features"),
            "high": match_array(_F32, "features"),
            "min_brightness": _NON_NEGATIVE,
            "max_brightness": _NON_NEGATIVE,
            "reference_spectra": match_array(_F32, None, "features"),
        },
        check=invariants.check_training_range,
    ),
    "NoveltyDetector": Record(
        "spatial.distribution.novelty:NoveltyDetector",
        {
            "origin": match_array(_F32, "features"),
            "axes": match_array(_F32, "features", "components"),
            "prototypes": match_array(_F32, None, "components"),
            "threshold": _FACTOR,
            "halo": match_integer(0, 2),
            "isolation_weight": _FACTOR,
            "error_exponent": _FRACTION,
            "min_error_probability": match_real(1e-30, 1),
            "tempering_rate": _FACTOR,
            "tempering_max_excess": _FACTOR,
        },
        check=invariants.check_novelty_detector,
    ),
    "SceneReference": Record(
        "spatial.distribution.reference:SceneReference",
        {
            "scene_spectra": match_array(_F32, None, "features"),
            "class_spectra": match_array(_F32, "pixels", "features"),
            "class_codes": match_array(_INT, "pixels"),
        },
    ),
    "TrainingPixels": Record(
        "spatial.distribution.training_pixels:TrainingPixels",
        {"positions": match_array(_INT, "pixels", 3), "signatures": match_array(_F32, "pixels")},
    ),
    "PixelClassifier": Record(
        "spatial.pixel:PixelClassifier",
        parameters="estimator random_state",
        fields=_SCENE_CLASSIFIER
        | {
            "estimator": match_template,
            "scaler_": _BAND_SCALER,
            "estimator_": match_object(_CLASSIFIER_TAGS, "features"),
        },
        check=invariants.check_single_member,
    ),
    "MajorityFilter": Record(
        "spatial.majority:MajorityFilter",
        parameters="estimator random_state size",
        fields=_SCENE_CLASSIFIER
        | {
            "estimator": match_template,
            "size": _BOUNDED_INTEGER,
            "centre_weight_": _FRACTION,
            "estimator_": match_object(_SCENE_TAGS, "features"),
        },
        check=invariants.check_single_member,
    ),
    "SpatialBagging": Record(
        "spatial.bagging:SpatialBagging",
        parameters="estimator n_bags n_jobs oob_score random_state share stratify window",
        fields=_SCENE_CLASSIFIER
        | {
            "estimator": match_template,
            "tie_break_weight_": _FRACTION,
            "estimators_": match_sequence(
                list, match_object(_SCENE_TAGS, "features"), "bags", min_size=1
            ),
            "bag_accuracies_": match_array(_F64, "bags", finite=False),
        },
        check=invariants.check_bagging,
    ),
    "Stage": Record(
        "spatial.classic.margins:Stage",
        {
            "learner": match_object(f"OneClass VotingSVM {_CLASSIFIER_TAGS}"),
            "offsets": match_optional(match_array(_INT, None, 2)),
            "weight": _FACTOR,
            "scale": _FACTOR,
            "repeats": _BOUNDED_INTEGER,
        },
        check=invariants.check_stage,
    ),
    "ClassicSpatialBoost": Record(
        "spatial.classic.classifier:ClassicSpatialBoost",
        parameters="C estimator gamma_data gamma_spatial n_rounds radius random_state variant "
        "window",
        fields=_SCENE_CLASSIFIER
        | {
            "hard_margins_": match_bool,
            "scaler_": _BAND_SCALER,
            "stages_": match_sequence(list, match_object("Stage"), min_size=1),
        },
        check=invariants.check_classic_spatialboost,
    ),
}

_OPERATOR_TAGS = (
    "Rescale Projection LeadingChannels Logarithm UnitNorm FourierFeatures "
    "MorphologicalProfile EdgeAwareMean LocalMoments"
)

_SPATIALBOOST_RECORDS = {
    "Rescale": Record(
        "spatial.spatialboost.operators:Rescale",
        {"origin": match_array(_F32, "inputs"), "gain": match_array(_F32, "inputs")},
    ),
    "Projection": Record(
        "spatial.spatialboost.operators:Projection",
        {"origin": match_array(_F32, "inputs"), "axes": match_array(_F32, "inputs", "axes")},
        check=invariants.check_projection,
    ),
    "LeadingChannels": Record(
        "spatial.spatialboost.operators:LeadingChannels", {"count": _BOUNDED_INTEGER}
    ),
    "Logarithm": Record("spatial.spatialboost.operators:Logarithm", {"offset": _FACTOR}),
    "UnitNorm": Record("spatial.spatialboost.operators:UnitNorm", {"min_norm": _FACTOR}),
    "FourierFeatures": Record(
        "spatial.spatialboost.operators:FourierFeatures",
        {"frequencies": match_array(_F32, None, None)},
        check=invariants.check_fourier_features,
    ),
    "MorphologicalProfile": Record(
        "spatial.spatialboost.operators:MorphologicalProfile",
        {"opening_count": match_integer(0, 10)},
    ),
    "EdgeAwareMean": Record(
        "spatial.spatialboost.operators:EdgeAwareMean",
        {
            "guide": _TEXT,
            "edge_scale": _FACTOR,
            "power": _POWER,
            "spacings": _SPACINGS,
            "seeded": match_bool,
        },
    ),
    "LocalMoments": Record(
        "spatial.spatialboost.operators:LocalMoments",
        {"mean": match_object("EdgeAwareMean"), "deviation_weight": _FACTOR},
    ),
    "Pipeline": Record(
        "spatial.spatialboost.pipelines:Pipeline",
        {
            "source": _TEXT,
            "operators": match_sequence(list, match_object(_OPERATOR_TAGS), min_size=1),
        },
        check=invariants.check_pipeline,
    ),
    "KernelMachine": Record(
        "spatial.spatialboost.machines:KernelMachine",
        {
            "pipeline": _TEXT,
            "projection": match_object("Projection", "axes"),
            "kernel": match_text("rbf|exponential"),
            "gamma": _FACTOR,
            "centres": match_array(_F32, "centres", "axes"),
            "coefficients": match_array(_F64, "centres", "classes"),
        },
        check=invariants.check_kernel_machine,
    ),
    "ProbabilityMachine": Record(
        "spatial.spatialboost.machines:ProbabilityMachine",
        {"pipeline": _TEXT, "svm": match_object("SVC", "classes"), "weight": _FRACTION},
        check=invariants.check_probability_machine,
    ),
    "Ensemble": Record(
        "spatial.spatialboost.ensemble:Ensemble",
        {
            "machines": match_sequence(
                list, match_object("KernelMachine ProbabilityMachine", "classes"), min_size=1
            ),
            "unpooled_weight": _FRACTION,
            "poolings": match_sequence(list, match_tuple(match_object("EdgeAwareMean"), _FRACTION)),
            "offsets": match_array(_F32, "classes"),
            "gate": match_optional(match_object("Gate", "classes")),
        },
    ),
    "Gate": Record(
        "spatial.spatialboost.ensemble:Gate",
        {"log_odds": match_array(_F32, "classes", "classes"), "inverse_temperature": _FACTOR},
    ),
    "SpatialBoost": Record(
        "spatial.spatialboost.classifier:SpatialBoost",
        parameters="random_state smoothing",
        fields=_SCENE_CLASSIFIER
        | {
            "pipelines_": match_dict(match_object("Pipeline")),
            "ensembles_": match_sequence(list, match_object("Ensemble", "classes")),
            "gate_": match_optional(match_object("Gate", "classes")),
            "inverse_temperature_": _FACTOR,
            "smoothing_": match_optional(_FRACTION),
            "shares_": match_dict(_FRACTION),
        },
        check=invariants.check_spatialboost,
    ),
}

_ENCODED_COLUMN = match_union(
    match_dict(has_missing=match_bool, levels=_LEVELS),
    match_dict(
        has_missing=match_bool,
        median=_REAL,
        range=match_sequence(list, _REAL, 2),
        mean=_REAL,
        std=_POSITIVE,
    ),
)

_HASHES = match_sequence(list, match_text("[0-9a-f]{1,16}"))
_RECALIBRATION = match_optional(match_tuple(_REAL, _POSITIVE))

_TABLE_RECORDS = {
    "ColumnProfile": Record(
        "tabular.variables:ColumnProfile",
        {
            "missing_fraction": _FRACTION,
            "distribution": match_array(_F64, None, finite=False),
            "mean": match_float,
            "std": match_float,
        },
    ),
    "InputVariable": Record(
        "tabular.variables:InputVariable",
        {
            "name": _TEXT,
            "levels": match_optional(_LEVELS),
            "limits": match_tuple(match_float, match_float),
            "missing": _TEXT_LIST,
            "unit": _TEXT,
            "profile": match_optional(match_object("ColumnProfile")),
        },
        check=invariants.check_input_variable,
    ),
    "TableEncoder": Record(
        "tabular.encoding:TableEncoder",
        {
            "columns_": match_sequence(list, _ENCODED_COLUMN, "features"),
            "source_column_indices_": match_array(_INT, None),
        },
    ),
    "EncodedClassifier": Record(
        "tabular.methods:EncodedClassifier",
        {
            "encoder_": match_object("TableEncoder", "features"),
            "estimator": match_object("SVCCV ProximalSVC ReducedSVC AdaBoostSVC", "classes"),
            "seed": match_any,
            "priors_": match_array(_F64, "classes"),
            "softmax_": match_optional(match_tuple(_REAL, match_array(_F64, "classes"))),
            "recalibration_": _RECALIBRATION,
        },
        check=invariants.check_encoded_classifier,
    ),
    "LogisticBaseline": Record(
        "tabular.baseline:LogisticBaseline",
        {
            "encoder": match_object("TableEncoder", "features"),
            "coefficients": match_array(_F64, None),
        },
        check=invariants.check_logistic_baseline,
    ),
    "TableModel": Record(
        "tabular.model:TableModel",
        {
            "method": _TEXT,
            "target": _TEXT,
            "variables": match_sequence(list, match_object("InputVariable"), "features"),
            "estimator": match_object("AdditiveSVC EncodedClassifier", "features", "classes"),
            "classes_": _LABELS,
            "positive": match_scalar,
            "costs": match_array(_F64, "classes"),
            "accuracy": match_dict(match_float),
            "class_counts": match_optional(match_array(_INT, "classes")),
            "baseline": match_optional(match_object("LogisticBaseline", "features")),
            "recalibration": _RECALIBRATION,
            "fingerprints": match_sequence(list, match_tuple(_HASHES, _HASHES, _TEXT)),
        },
        check=invariants.check_table_model,
    ),
}

SCHEMA: dict[str, Record] = {
    **_SVM_RECORDS,
    **_BOOSTING_RECORDS,
    **_ADDITIVE_RECORDS,
    **_SELECTION_RECORDS,
    **_SCENE_RECORDS,
    **_SPATIALBOOST_RECORDS,
    **_TABLE_RECORDS,
}
