"""MPM II-0, the admission model: Lemeshow and others, JAMA 1993;270:2478."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from hypermargin.clinical.items import Flag, get_common_items
from hypermargin.clinical.scoring import PatientData, sum_points

# Each factor's coefficient in the logit, and its description.
RISK_FACTORS = {
    "coma": (1.48592, "coma or deep stupor (GCS 3 to 5), not from an overdose"),
    "chronic_renal_insufficiency": (0.91906, "long-standing creatinine above 2 mg/dL"),
    "cirrhosis": (1.13681, "cirrhosis"),
    "metastatic_cancer": (1.19979, "metastatic neoplasm"),
    "acute_renal_failure": (1.48210, "acute renal failure; acute on chronic counts here only"),
    "dysrhythmia": (0.28095, "cardiac dysrhythmia"),
    "cerebrovascular_incident": (0.21338, "cerebrovascular incident"),
    "gi_bleeding": (0.39653, "gastrointestinal bleeding"),
    "intracranial_mass": (0.86533, "intracranial mass effect"),
    "cpr": (0.56995, "resuscitation in the 24 hours before admission"),
    "ventilated": (0.79105, "mechanical ventilation"),
}
ADMISSION = {"elective_surgery": 0, "medical": 1.19098, "emergency_surgery": 1.19098}

MIN_AGE = 18
ITEMS = {
    **get_common_items("age", "heart_rate", "systolic_pressure", "admission"),
    **{name: Flag(description) for name, (_, description) in RISK_FACTORS.items()},
}


def mpm2(data: Any) -> pd.DataFrame:
    """Compute the probability of death in hospital by MPM II-0.

    The model does not apply to children, or to burn, coronary care or cardiac surgery patients.

    Parameters
    ----------
    data : DataFrame, dict or Series
        One row per patient, or scalars for one patient, with all of ``COLUMNS["mpm2"]``.
        Use the values within an hour of admission. Any value may be missing.

    Returns
    -------
    result : DataFrame
        One row per patient, with the index of `data`.
        The columns are ``logit``, ``probability``, ``unmeasured`` (the number of unmeasured items),
        and each item's term of the logit, which is NaN if unmeasured and counts as 0.
        ``logit`` and ``probability`` are NaN without an age.
        The results are NaN for a row without any value, and under the age of 18.

    Raises
    ------
    InputError
        If a column is missing or a value is invalid.

    Examples
    --------
    >>> from hypermargin import clinical
    >>> patient = dict.fromkeys(clinical.COLUMNS["mpm2"])
    >>> patient |= {"age": 72, "admission": "medical", "ventilated": True}
    >>> round(clinical.mpm2(patient)["probability"].item(), 2)
    0.22
    """
    patients = PatientData(data, ITEMS)
    terms = {
        "age": 0.03057 * patients["age"],
        "heart_rate": 0.45603 * np.heaviside(patients["heart_rate"] - 150, 1),
        "systolic_pressure": 1.06127 * np.heaviside(90 - patients["systolic_pressure"], 1),
        "admission": patients.map_choices("admission", ADMISSION),
        **{name: weight * patients[name] for name, (weight, _) in RISK_FACTORS.items()},
    }
    terms["chronic_renal_insufficiency"][patients["acute_renal_failure"] == 1] = 0
    logit = np.where(np.isnan(patients["age"]), np.nan, sum_points(terms) - 5.46836)
    return patients.make_result({"logit": logit, "probability": expit(logit)}, terms, MIN_AGE)
