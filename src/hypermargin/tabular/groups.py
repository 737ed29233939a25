"""The groups of rows that are not independent, such as one patient's visits."""

import numpy as np
import pandas as pd

from hypermargin.io.table.cells import MISSING_MARKERS
from hypermargin.io.table.reader import Table
from hypermargin.tabular.roles import is_person_id_name


def find_group_column(table: Table, identifiers: list[str]) -> str | None:
    """Return the repeating identifier with the fewest groups that splits no person's rows."""
    groups = {name: read_groups(table, name) for name in identifiers}
    group_counts = {name: group_ids.max() + 1 for name, group_ids in groups.items()}
    if person_column := min(
        filter(is_person_id_name, group_counts), key=group_counts.__getitem__, default=None
    ):
        groups_per_person = pd.DataFrame(groups).groupby(groups[person_column]).nunique().max()
        group_counts = {
            name: count for name, count in group_counts.items() if groups_per_person[name] == 1
        }
    name = min(group_counts, key=group_counts.__getitem__, default=None)
    if name is None or group_counts[name] == len(table):
        return None
    table.notes.append(
        f"The identifier {name!r} repeats, "
        f"so each of its {group_counts[name]:,} groups counts as one unit, and stays in one fold."
    )
    return name


def read_groups(table: Table, name: str) -> np.ndarray:
    """Return each row's group ID; a row with a missing value forms a singleton group."""
    codes, names = table.get_column(name, list(MISSING_MARKERS)).read_levels()
    return np.where(codes >= 0, codes, len(names) + np.cumsum(codes < 0) - 1)
