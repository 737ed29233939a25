"""Logistic recalibration of a two-class table model to another cohort."""

from copy import deepcopy

from hypermargin.core.errors import InputError
from hypermargin.evaluation.validation.calibration import fit_calibration_line
from hypermargin.evaluation.validation.result import RiskValidation
from hypermargin.tabular.model import TableModel


def recalibrate_model(model: TableModel, validation: RiskValidation) -> TableModel:
    """Return a copy of `model` whose event has the log-odds ``intercept + slope × log-odds``.

    Both are fitted to `validation`. An additive model's curves are rescaled, so that its points and
    its explanations stay exact.
    """
    line = fit_calibration_line(validation.risks, validation.is_event)
    intercept, slope = line.coefficients.tolist()
    if "calibration_slope" not in validation.calibration or slope <= 0:
        raise InputError(
            "These rows give no positive, finite calibration slope, so the model cannot be "
            "recalibrated to them. Use more rows, or fit a new model."
        )
    model = deepcopy(model)
    estimator, offset = model.estimator, intercept if model.event == 1 else -intercept
    if model.method == "additive":
        for term in [*estimator.terms_, *estimator.pair_terms_]:
            term.effects = slope * term.effects
        estimator.importances_ = slope * estimator.importances_
        estimator.intercept_ = offset + slope * estimator.intercept_
    else:
        estimator.recalibration_ = _compose_lines((offset, slope), estimator.recalibration_)
    model.recalibration = _compose_lines((intercept, slope), model.recalibration)
    # The Brier score and the rates at the threshold belong to the former risks.
    model.accuracy = {key: model.accuracy[key] for key in ("auc", "gini") if key in model.accuracy}
    return model


def _compose_lines(
    outer: tuple[float, float], inner: tuple[float, float] | None
) -> tuple[float, float]:
    intercept, slope = inner or (0.0, 1.0)
    return outer[0] + outer[1] * intercept, outer[1] * slope
