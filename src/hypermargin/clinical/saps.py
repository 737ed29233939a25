"""SAPS II: Le Gall, Lemeshow and Saulnier, JAMA 1993;270:2957."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from hypermargin.clinical.items import Choice, Flag, get_common_items
from hypermargin.clinical.scoring import PatientData, PointScale, sum_points

SCALES = {
    "age": PointScale(0, {40: 7, 60: 12, 70: 15, 75: 16, 80: 18}),
    "heart_rate": PointScale(11, {40: 2, 70: 0, 120: 4, 160: 7}),
    "systolic_pressure": PointScale(13, {70: 5, 100: 0, 200: 2}),
    "temperature": PointScale(0, {39: 3}),
    "urine": PointScale(11, {500: 4, 1000: 0}),
    "bun": PointScale(0, {28: 6, 84: 10}),
    "wbc": PointScale(12, {1: 0, 20: 3}),
    "potassium": PointScale(3, {3: 0, 5: 3}),
    "sodium": PointScale(5, {125: 0, 145: 1}),
    "bicarbonate": PointScale(6, {15: 3, 20: 0}),
    "bilirubin": PointScale(0, {4: 4, 6: 9}),
    "gcs": PointScale(26, {6: 13, 9: 7, 11: 5, 14: 0}),
}
PAO2_OVER_FIO2 = PointScale(11, {100: 9, 200: 6})
COMORBIDITY = {"none": 0, "metastatic_cancer": 9, "haematological_malignancy": 10, "aids": 17}
ADMISSION = {"elective_surgery": 0, "medical": 6, "emergency_surgery": 8}

MIN_AGE = 18
ITEMS = {
    **get_common_items(*SCALES, "pao2", "fio2", "admission"),
    "ventilated": Flag("mechanical ventilation or CPAP"),
    "comorbidity": Choice(tuple(COMORBIDITY), allows_multiple=True),
}


def saps2(data: Any) -> pd.DataFrame:
    """Compute SAPS II (0 to 163) and its probability of death in hospital.

    Parameters
    ----------
    data : DataFrame, dict or Series
        One row per patient, or scalars for one patient, with all of ``COLUMNS["saps2"]``.
        Use the worst values of the first 24 hours. Any value may be missing.

    Returns
    -------
    result : DataFrame
        One row per patient, with the index of `data`.
        The columns are ``score``, ``probability``, ``unmeasured`` (the number of unmeasured items),
        and each item's points, which are NaN if unmeasured and count as 0.
        The results are NaN for a row without any value, and under the age of 18.

    Raises
    ------
    InputError
        If a column is missing or a value is invalid.

    Examples
    --------
    >>> from hypermargin import clinical
    >>> patient = dict.fromkeys(clinical.COLUMNS["saps2"])
    >>> patient |= {"age": 72, "heart_rate": 125, "gcs": 13, "admission": "medical"}
    >>> clinical.saps2(patient)["score"].item()
    30
    """
    patients = PatientData(data, ITEMS)
    points = {name: scale(patients[name]) for name, scale in SCALES.items()}
    points["oxygenation"] = np.select(
        [patients["ventilated"] == 1, patients["ventilated"] == 0],
        [PAO2_OVER_FIO2(patients["pao2"] / patients["fio2"]), 0],
        np.nan,
    )
    points["comorbidity"] = patients.map_choices("comorbidity", COMORBIDITY)
    points["admission"] = patients.map_choices("admission", ADMISSION)
    score = sum_points(points).astype(int)
    logit = -7.7631 + 0.0737 * score + 0.9971 * np.log(score + 1)
    return patients.make_result({"score": score, "probability": expit(logit)}, points, MIN_AGE)
