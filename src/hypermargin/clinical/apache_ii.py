"""APACHE II: Knaus, Draper, Wagner and Zimmerman, Crit Care Med 1985;13:818."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from hypermargin.clinical.items import Choice, Flag, get_common_items
from hypermargin.clinical.scoring import PatientData, PointScale, sum_points

SCALES = {
    "age": PointScale(0, {45: 2, 55: 3, 65: 5, 75: 6}),
    "temperature": PointScale(4, {30: 3, 32: 2, 34: 1, 36: 0, 38.5: 1, 39: 3, 41: 4}),
    "mean_arterial_pressure": PointScale(4, {50: 2, 70: 0, 110: 2, 130: 3, 160: 4}),
    "heart_rate": PointScale(4, {40: 3, 55: 2, 70: 0, 110: 2, 140: 3, 180: 4}),
    "respiratory_rate": PointScale(4, {6: 2, 10: 1, 12: 0, 25: 1, 35: 3, 50: 4}),
    "sodium": PointScale(4, {111: 3, 120: 2, 130: 0, 150: 1, 155: 2, 160: 3, 180: 4}),
    "potassium": PointScale(4, {2.5: 2, 3: 1, 3.5: 0, 5.5: 1, 6: 3, 7: 4}),
    "creatinine": PointScale(2, {0.6: 0, 1.5: 2, 2: 3, 3.5: 4}),
    "haematocrit": PointScale(4, {20: 2, 30: 0, 46: 1, 50: 2, 60: 4}),
    "wbc": PointScale(4, {1: 2, 3: 0, 15: 1, 20: 2, 40: 4}),
}
OXYGEN_GRADIENT = PointScale(0, {200: 2, 350: 3, 500: 4})
PAO2 = PointScale(4, {55: 3, 61: 1, 71: 0})
PH = PointScale(4, {7.15: 3, 7.25: 2, 7.33: 0, 7.5: 1, 7.6: 3, 7.7: 4})
BICARBONATE = PointScale(4, {15: 3, 18: 2, 22: 0, 32: 1, 41: 3, 52: 4})
CHRONIC_DISEASE = {"medical": 5, "emergency_surgery": 5, "elective_surgery": 2}

_SHARED_DIAGNOSES = {"sepsis": 0.113, "cardiac_arrest": 0.393, "respiratory_arrest": -0.168}
MEDICAL_DIAGNOSES = {
    **_SHARED_DIAGNOSES,
    "asthma_or_allergy": -2.108,
    "copd": -0.367,
    "non_cardiogenic_oedema": -0.251,
    "aspiration_or_poisoning": -0.142,
    "pulmonary_embolus": -0.128,
    "respiratory_infection": 0.0,
    "respiratory_neoplasm": 0.891,
    "hypertension": -1.798,
    "rhythm_disturbance": -1.368,
    "congestive_heart_failure": -0.424,
    "haemorrhagic_shock": 0.493,
    "coronary_disease": -0.191,
    "cardiogenic_shock": -0.259,
    "dissecting_aneurysm": 0.731,
    "multiple_trauma": -1.228,
    "head_trauma": -0.517,
    "seizure": -0.584,
    "intracranial_haemorrhage": 0.723,
    "overdose": -3.353,
    "diabetic_ketoacidosis": -1.507,
    "gi_bleeding": 0.334,
    "other_metabolic_or_renal": -0.885,
    "other_respiratory": -0.890,
    "other_neurological": -0.759,
    "other_cardiovascular": 0.470,
    "other_gi": 0.501,
}
SURGICAL_DIAGNOSES = {
    **_SHARED_DIAGNOSES,
    "multiple_trauma": -1.684,
    "chronic_cardiovascular_disease": -1.376,
    "peripheral_vascular": -1.315,
    "heart_valve": -1.261,
    "brain_neoplasm": -1.245,
    "renal_neoplasm": -1.204,
    "renal_transplant": -1.042,
    "head_trauma": -0.955,
    "thoracic_neoplasm": -0.802,
    "intracranial_haemorrhage": -0.788,
    "spinal_surgery": -0.699,
    "haemorrhagic_shock": -0.682,
    "gi_bleeding": -0.617,
    "gi_neoplasm": -0.248,
    "respiratory_insufficiency": -0.140,
    "gi_perforation_or_obstruction": 0.060,
    "other_metabolic_or_renal": -0.196,
    "other_respiratory": -0.610,
    "other_neurological": -1.150,
    "other_cardiovascular": -0.797,
    "other_gi": -0.613,
}

MIN_AGE = 16
ITEMS = {
    **get_common_items(*SCALES, "fio2", "pao2", "paco2", "ph", "bicarbonate", "gcs", "admission"),
    "acute_renal_failure": Flag("acute renal failure"),
    "chronic_disease": Flag("severe chronic organ insufficiency or immune compromise"),
    "diagnosis": Choice(tuple(MEDICAL_DIAGNOSES | SURGICAL_DIAGNOSES)),
}


def apache2(data: Any) -> pd.DataFrame:
    """Compute APACHE II (0 to 71) and its probability of death in hospital.

    Parameters
    ----------
    data : DataFrame, dict or Series
        One row per patient, or scalars for one patient, with all of ``COLUMNS["apache2"]``.
        Use the worst values of the first 24 hours. Any value may be missing.

    Returns
    -------
    result : DataFrame
        One row per patient, with the index of `data`.
        The columns are ``score``, ``probability``, ``unmeasured`` (the number of unmeasured items),
        and each item's points, which are NaN if unmeasured and count as 0.
        ``probability`` is NaN without an admission type and a diagnosis.
        The results are NaN for a row without any value, and under the age of 16.

    Raises
    ------
    InputError
        If a column is missing or a value is invalid.

    Examples
    --------
    >>> from hypermargin import clinical
    >>> patient = dict.fromkeys(clinical.COLUMNS["apache2"])
    >>> patient |= {"age": 72, "heart_rate": 125, "gcs": 13}
    >>> clinical.apache2(patient)["score"].item()
    9
    """
    patients = PatientData(data, ITEMS)
    points = {name: scale(patients[name]) for name, scale in SCALES.items()}
    points["acute_renal_failure"] = patients["acute_renal_failure"] * np.nan_to_num(
        points["creatinine"]
    )
    points["oxygenation"] = np.where(
        patients["fio2"] >= 0.5,
        OXYGEN_GRADIENT(patients.compute_oxygen_gradient()),
        PAO2(np.floor(patients["pao2"] + 0.5)),
    )
    points["acid_base"] = np.where(
        np.isnan(patients["ph"]), BICARBONATE(patients["bicarbonate"]), PH(patients["ph"])
    )
    points["gcs"] = 15 - patients["gcs"]
    chronic = patients["chronic_disease"]
    points["chronic_disease"] = np.where(
        chronic == 1, patients.map_choices("admission", CHRONIC_DISEASE), chronic
    )
    score = sum_points(points).astype(int)
    is_emergency = patients.has_option("admission", "emergency_surgery")
    logit = -3.517 + 0.146 * score + 0.603 * is_emergency + _get_diagnostic_weights(patients)
    return patients.make_result({"score": score, "probability": expit(logit)}, points, MIN_AGE)


def _get_diagnostic_weights(patients: PatientData) -> np.ndarray:
    """Return each row's diagnostic category weight; NaN without an admission and a diagnosis."""
    admission_masks = [
        patients.has_option("admission", "medical"),
        patients.has_option("admission", "elective_surgery", "emergency_surgery"),
    ]
    weights = [
        patients.map_choices("diagnosis", diagnoses)
        for diagnoses in (MEDICAL_DIAGNOSES, SURGICAL_DIAGNOSES)
    ]
    for mask, matching_weights, other_weights, admission_type in zip(
        admission_masks, weights, weights[::-1], ("medical", "surgical"), strict=True
    ):
        is_mismatch = mask & np.isnan(matching_weights) & ~np.isnan(other_weights)
        reason = f"that diagnosis is not defined for a {admission_type} admission"
        patients.check_rows(is_mismatch, "diagnosis", reason)
    return np.select(admission_masks, weights, np.nan)
