"""Intensive care severity scores. They are for research, not for decisions about a patient."""

from hypermargin.clinical import apache_ii, apache_iii, mpm, saps
from hypermargin.clinical.apache_ii import apache2
from hypermargin.clinical.apache_iii import apache3
from hypermargin.clinical.mpm import mpm2
from hypermargin.clinical.saps import saps2

__all__ = ["COLUMNS", "MIN_AGES", "SCORES", "apache2", "apache3", "mpm2", "saps2"]

SCORES = {"apache2": apache2, "apache3": apache3, "saps2": saps2, "mpm2": mpm2}
"""The scoring function of each score, by name."""

MIN_AGES = {
    "apache2": apache_ii.MIN_AGE,
    "apache3": apache_iii.MIN_AGE,
    "saps2": saps.MIN_AGE,
    "mpm2": mpm.MIN_AGE,
}
"""The age in years from which each score is defined, by name."""

COLUMNS = {
    "apache2": apache_ii.ITEMS,
    "apache3": apache_iii.ITEMS,
    "saps2": saps.ITEMS,
    "mpm2": mpm.ITEMS,
}
"""The input columns of each score, by name. `str` of an item gives its unit and valid values."""
