"""Specifications of the scores' input columns: units and valid values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    """A numeric input column.

    Attributes
    ----------
    unit : str
        Unit of measurement.
    low, high : float
        Inclusive limits. They are wide: they reject typos and wrong units, not abnormal values.
    is_integer : bool, default=False
        Whether values must be integers.
    """

    unit: str
    low: float
    high: float
    is_integer: bool = False

    def __str__(self) -> str:
        return f"{self.unit}, {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class Flag:
    """A Boolean input column, given as yes/no, true/false or 1/0.

    Attributes
    ----------
    description : str
        The condition that a true value denotes.
    """

    description: str

    def __str__(self) -> str:
        return f"yes or no: {self.description}"


@dataclass(frozen=True)
class Choice:
    """A categorical input column.

    Attributes
    ----------
    options : tuple of str
        Valid values.
    allows_multiple : bool, default=False
        Whether a cell may list several options, joined by "+".
    """

    options: tuple[str, ...]
    allows_multiple: bool = False

    def __str__(self) -> str:
        quantifier = "any (joined by +)" if self.allows_multiple else "one"
        return f"{quantifier} of {', '.join(self.options)}"


Item = Measurement | Flag | Choice

SYNONYMS = {
    "scheduled_surgery": "elective_surgery",
    "unscheduled_surgery": "emergency_surgery",
    "non_operative": "medical",
    "nonoperative": "medical",
    "no": "none",
}

_COMMON_ITEMS: dict[str, Item] = {
    "age": Measurement("years", 0, 120),
    "admission": Choice(("medical", "elective_surgery", "emergency_surgery")),
    "temperature": Measurement("°C", 13, 47),
    "heart_rate": Measurement("beats/min", 0, 350),
    "respiratory_rate": Measurement("breaths/min", 0, 120),
    "systolic_pressure": Measurement("mmHg", 0, 400),
    "mean_arterial_pressure": Measurement("mmHg", 0, 300),
    "ventilated": Flag("mechanical ventilation"),
    "fio2": Measurement("fraction", 0.2, 1),
    "pao2": Measurement("mmHg", 15, 760),
    "paco2": Measurement("mmHg", 7, 300),
    "ph": Measurement("arterial pH", 6.2, 8.2),
    "bicarbonate": Measurement("mmol/L", 1, 80),
    "sodium": Measurement("mmol/L", 80, 220),
    "potassium": Measurement("mmol/L", 0.5, 15),
    "creatinine": Measurement("mg/dL", 0.05, 35),
    "bun": Measurement("urea nitrogen in mg/dL", 0, 350),
    "urine": Measurement("mL/24 h", 0, 40_000),
    "albumin": Measurement("g/dL", 0.3, 8),
    "bilirubin": Measurement("mg/dL", 0, 90),
    "glucose": Measurement("mg/dL", 10, 3000),
    "haematocrit": Measurement("%", 3, 85),
    "wbc": Measurement("10⁹/L", 0, 1000),
    "gcs": Measurement("Glasgow Coma Scale", 3, 15, is_integer=True),
    "gcs_eye": Measurement("Glasgow eye response", 1, 4, is_integer=True),
    "gcs_verbal": Measurement("Glasgow verbal response", 1, 5, is_integer=True),
    "gcs_motor": Measurement("Glasgow motor response", 1, 6, is_integer=True),
}


def get_common_items(*names: str) -> dict[str, Item]:
    """Return the items `names`, whose definitions are the same in every score."""
    return {name: _COMMON_ITEMS[name] for name in names}
