"""Number formatting for HTML pages and the terminal."""

import math


def format_number(value: float | None, spec: str) -> str:
    """Format `value` by `spec`, or return a dash if it is None or NaN."""
    return "–" if value is None or math.isnan(value) else format(value, spec)


def format_percent(fraction: float | None, digits: int = 1) -> str:
    return format_number(fraction, f".{digits}%")


def choose_area_unit(total_area: float) -> tuple[str, float]:
    """Return the name and the area in m² of a unit that suits `total_area`, in m²."""
    return ("km²", 1e6) if total_area >= 1e8 else ("ha", 1e4) if total_area >= 1e5 else ("m²", 1)
