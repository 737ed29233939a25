"""APACHE III points: Knaus and others, Chest 1991;100:1619."""

from typing import Any

import numpy as np
import pandas as pd

from hypermargin.clinical.items import Choice, Flag, get_common_items
from hypermargin.clinical.scoring import PatientData, PointScale, sum_points

SCALES = {
    "heart_rate": PointScale(8, {40: 5, 50: 0, 100: 1, 110: 5, 120: 7, 140: 13, 155: 17}),
    "mean_arterial_pressure": PointScale(
        23, {40: 15, 60: 7, 70: 6, 80: 0, 100: 4, 120: 7, 130: 9, 140: 10}
    ),
    "temperature": PointScale(20, {33: 16, 33.5: 13, 34: 8, 35: 2, 36: 0, 40: 4}),
    "haematocrit": PointScale(3, {41: 0, 50: 3}),
    "wbc": PointScale(19, {1: 5, 3: 0, 20: 1, 25: 5}),
    "urine": PointScale(15, {400: 8, 600: 7, 900: 5, 1500: 4, 2000: 0, 4000: 1}),
    "bun": PointScale(0, {17: 2, 20: 7, 40: 11, 80: 12}),
    "sodium": PointScale(3, {120: 2, 135: 0, 155: 4}),
    "albumin": PointScale(11, {2: 6, 2.5: 0, 4.5: 4}),
    "bilirubin": PointScale(0, {2: 5, 3: 6, 5: 8, 8: 16}),
    "glucose": PointScale(8, {40: 9, 60: 0, 200: 3, 350: 5}),
}
SPONTANEOUS_RESPIRATORY_RATE = PointScale(17, {6: 8, 12: 7, 14: 0, 25: 6, 35: 9, 40: 11, 50: 18})
VENTILATED_RESPIRATORY_RATE = PointScale(17, {6: 0, 25: 6, 35: 9, 40: 11, 50: 18})
OXYGEN_GRADIENT = PointScale(0, {100: 7, 250: 9, 350: 11, 500: 14})
PAO2 = PointScale(15, {50: 5, 70: 2, 80: 0})
CREATININE = PointScale(3, {0.5: 0, 1.5: 4, 1.95: 7})
ACUTE_RENAL_FAILURE = 10
PACO2_SCALE_BY_MIN_PH = {
    0.0: PointScale(12, {50: 4}),
    7.20: PointScale(9, {30: 6, 40: 3, 50: 2}),
    7.30: PointScale(9, {30: 0, 45: 1}),
    7.35: PointScale(5, {30: 0, 45: 1}),
    7.45: PointScale(5, {30: 0, 35: 2, 45: 12}),
    7.50: PointScale(3, {40: 12}),
    7.60: PointScale(0, {25: 3, 40: 12}),
}
_UNDEFINED = -1
# Points by motor response (rows, 1 to 6) and verbal response (columns, 1 to 5).
EYES_OPEN = [
    *2 * [[29, 29, 29, 13, 3]],
    *2 * [[24, 24, 24, 13, 3]],
    [15, 13, 13, 8, 3],
    [15, 10, 10, 3, 0],
]
EYES_CLOSED = [
    *2 * [[48, 29, 29, _UNDEFINED, _UNDEFINED]],
    *2 * [[33, 24, 24, _UNDEFINED, _UNDEFINED]],
    *2 * [[16, _UNDEFINED, _UNDEFINED, _UNDEFINED, _UNDEFINED]],
]
AGE = PointScale(0, {45: 5, 60: 11, 65: 13, 70: 16, 75: 17, 85: 24})
COMORBIDITY = {
    "none": 0,
    "aids": 23,
    "hepatic_failure": 16,
    "lymphoma": 13,
    "metastatic_cancer": 11,
    "leukaemia": 10,
    "myeloma": 10,
    "immunosuppression": 10,
    "cirrhosis": 4,
}

MIN_AGE = 16
ITEMS = {
    **get_common_items(
        "age", *SCALES, "respiratory_rate", "ventilated", "fio2", "pao2", "paco2", "ph"
    ),
    **get_common_items("creatinine", "gcs_eye", "gcs_verbal", "gcs_motor", "admission"),
    "chronic_dialysis": Flag("chronic dialysis"),
    "comorbidity": Choice(tuple(COMORBIDITY), allows_multiple=True),
}


def apache3(data: Any) -> pd.DataFrame:
    """Compute APACHE III points (0 to 299).

    The mortality equation is proprietary, so no probability is returned.

    Parameters
    ----------
    data : DataFrame, dict or Series
        One row per patient, or scalars for one patient, with all of ``COLUMNS["apache3"]``.
        Use the worst values of the first 24 hours. Any value may be missing.

    Returns
    -------
    result : DataFrame
        One row per patient, with the index of `data`.
        The columns are ``score``, ``aps`` (the acute physiology score), ``unmeasured`` (the number
        of unmeasured items), and each item's points, which are NaN if unmeasured and count as 0.
        The results are NaN for a row without any value, and under the age of 16.

    Raises
    ------
    InputError
        If a column is missing or a value is invalid.

    Examples
    --------
    >>> from hypermargin import clinical
    >>> patient = dict.fromkeys(clinical.COLUMNS["apache3"])
    >>> patient |= {"age": 72, "heart_rate": 125}
    >>> clinical.apache3(patient)["score"].item()
    23
    """
    patients = PatientData(data, ITEMS)
    points = _score_physiology(patients)
    aps = sum_points(points).astype(int)
    points["age"] = AGE(patients["age"])
    is_elective = patients.has_option("admission", "elective_surgery")
    points["comorbidity"] = np.where(
        is_elective, 0, patients.map_choices("comorbidity", COMORBIDITY)
    )
    return patients.make_result(
        {"score": sum_points(points).astype(int), "aps": aps}, points, MIN_AGE
    )


def _score_physiology(patients: PatientData) -> dict[str, np.ndarray]:
    is_ventilated, respiratory_rate = patients["ventilated"] == 1, patients["respiratory_rate"]
    has_renal_failure = (patients["creatinine"] >= 1.5) & (patients["urine"] < 410)
    is_acute = has_renal_failure & (patients["chronic_dialysis"] != 1)
    ph_masks = [patients["ph"].round(5) >= min_ph for min_ph in reversed(PACO2_SCALE_BY_MIN_PH)]
    paco2_points = [scale(patients["paco2"]) for scale in reversed(PACO2_SCALE_BY_MIN_PH.values())]
    return {
        **{name: scale(patients[name]) for name, scale in SCALES.items()},
        "respiratory_rate": np.where(
            is_ventilated,
            VENTILATED_RESPIRATORY_RATE(respiratory_rate),
            SPONTANEOUS_RESPIRATORY_RATE(respiratory_rate),
        ),
        "oxygenation": np.where(
            is_ventilated & (patients["fio2"] >= 0.5),
            OXYGEN_GRADIENT(patients.compute_oxygen_gradient()),
            PAO2(patients["pao2"]),
        ),
        "creatinine": np.where(is_acute, ACUTE_RENAL_FAILURE, CREATININE(patients["creatinine"])),
        "acid_base": np.select(ph_masks, paco2_points, np.nan),
        "neurological": _score_neurological_status(patients),
    }


def _score_neurological_status(patients: PatientData) -> np.ndarray:
    responses = np.array([patients["gcs_eye"], patients["gcs_motor"], patients["gcs_verbal"]])
    is_assessed = ~np.isnan(responses).any(axis=0)
    eye, motor, verbal = np.where(is_assessed, responses - 1, 0).astype(int)
    points = np.array([EYES_CLOSED, EYES_OPEN])[np.minimum(eye, 1), motor, verbal]
    reason = "APACHE III defines no points for it with closed eyes and this motor response"
    patients.check_rows(points == _UNDEFINED, "gcs_verbal", reason)
    return np.where(is_assessed, points, np.nan)
