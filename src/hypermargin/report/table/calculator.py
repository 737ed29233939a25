"""Export an additive model as a points table, and as a workbook that computes one case's risk."""

from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from hypermargin.io.table.cells import parse_option_numbers
from hypermargin.io.table.reader import Table
from hypermargin.io.table.writer import make_sheet_cell, write_frame
from hypermargin.tabular.model import TableModel
from hypermargin.tabular.variables import InputVariable

_FIRST_VARIABLE_ROW = 6
_INSTRUCTIONS = (
    "Type one case into the yellow cells; leave a cell empty where the value is missing. "
    "For research, not for decisions about a patient."
)
_PAIR_COLUMNS = ("DEH", "IJK")  # the level, start and end of each variable in the sheet Points


def write_points(model: TableModel, path: Path, dialect_source: Table) -> None:
    """Write the points table; an ``.xlsx`` file also gets the sheet Calculator."""
    classes = [model.positive] if len(model.classes_) == 2 else model.classes_.tolist()
    blocks = [model.estimator.points_table(event=c).assign(**{"class": str(c)}) for c in classes]
    points = pd.concat(blocks, ignore_index=True)
    markers = points["variable"].map({v.name: " ".join(v.missing) or None for v in model.variables})
    points["level"] = points["level"].astype(object).where(points["kind"] != "missing", markers)
    points = points[["class", *points.columns.drop("class")]]
    if path.suffix.lower() != ".xlsx":
        write_frame(points, path, dialect_source)
        return
    points = points.set_axis(range(2, len(points) + 2))  # worksheet row numbers
    workbook = Workbook(write_only=True)
    _write_calculator_sheet(_create_sheet(workbook, "Calculator", 34), points, model)
    sheet = _create_sheet(workbook, "Points", 22)
    sheet.append([_make_bold_cell(sheet, name) for name in points])
    for row in points.itertuples(index=False):
        sheet.append([make_sheet_cell(sheet, value) for value in row])
    workbook.save(path)


def _create_sheet(workbook: Workbook, name: str, first_column_width: int) -> Any:
    sheet = workbook.create_sheet(name)
    for letter in "ABCDEFG":
        sheet.column_dimensions[letter].width = first_column_width if letter == "A" else 30
    return sheet


def _write_calculator_sheet(sheet: Any, points: pd.DataFrame, model: TableModel) -> None:
    """Write a row for each variable and each pair. An invalid value's points are a message."""
    classes, variables, pairs = (
        points["class"].unique(),
        model.variables,
        model.estimator.pair_terms_,
    )
    letters = [get_column_letter(3 + index) for index in range(len(classes))]
    first, n_terms = _FIRST_VARIABLE_ROW, len(variables) + len(pairs)
    last, addresses = first + n_terms - 1, [f"$B{first + i}" for i in range(len(variables))]
    denominator = "+".join(f"EXP({letter}4)" for letter in letters) + "+1" * (len(classes) == 1)
    scores = [
        f'=IF(COUNTA(B{first}:B{last})=0,"Type a case",IF(COUNT({letter}{first}:{letter}{last})'
        f'<{n_terms},"Correct the input",Points!F{row}+SUM({letter}{first}:{letter}{last})))'
        for row, letter in zip(points.index[points["kind"] == "base"], letters, strict=True)
    ]
    risks = [f"=IF(ISNUMBER({x}4),EXP({x}4)/({denominator}),{x}4)" for x in letters]
    sheet.append([_INSTRUCTIONS])
    sheet.append([_make_bold_cell(sheet, text) for text in ("Class", "", *classes)])
    sheet.append([_make_bold_cell(sheet, "Probability"), None, *risks])
    sheet.append(["Score (log-odds)", None, *scores])
    sheet.append(
        [_make_bold_cell(sheet, t) for t in ("Variable", "Value", *["Points"] * len(classes))]
    )
    terms = points[points["kind"] != "base"].groupby("variable", sort=False)
    for index, (name, rows) in enumerate(terms):
        blocks, input_cell = [block for _, block in rows.groupby("class", sort=False)], None
        if index < len(variables):
            arguments = addresses[index], variables[index]
            formulas = [_make_points_formula(*arguments, block) for block in blocks]
            input_cell = _make_input_cell(sheet, *arguments, blocks[0])
        else:
            members = [
                (addresses[i], variables[i]) for i in pairs[index - len(variables)].variable_indices
            ]
            formulas = [_make_pair_formula(members, block) for block in blocks]
        sheet.append([make_sheet_cell(sheet, name), input_cell, *formulas])


def _make_points_formula(address: str, variable: InputVariable, rows: pd.DataFrame) -> str:
    """Return the formula of one variable's points for the value in the cell at `address`."""
    level, start, points, slope = (_format_range(letter, rows.index[:-1]) for letter in "DEFG")
    if variable.levels is None:
        row = f"MAX(1,SUMPRODUCT(({start}<={address})*1))"
        value = f"INDEX({points},{row})+INDEX({slope},{row})*({address}-INDEX({start},{row}))"
        condition, message = _format_range_check(address, variable), _describe_range(variable)
    else:
        matches = _format_level_match(address, variable, level)
        value, condition = f"SUMPRODUCT({matches}*{points})", f"SUMPRODUCT({matches}*1)>0"
        message = "Unknown category"
    checked_value = f'IF({condition},{value},"{message}")'
    return (
        f"=IF({_format_missing_check(address, variable)},Points!F{rows.index[-1]},{checked_value})"
    )


def _make_pair_formula(members: list[tuple[str, InputVariable]], rows: pd.DataFrame) -> str:
    factors = [_format_range("F", rows.index)]
    for (address, variable), letters in zip(members, _PAIR_COLUMNS, strict=True):
        level, start, end = (_format_range(letter, rows.index) for letter in letters)
        if variable.levels is None:
            factors.append(f"({start}<={address})*({end}>{address})")
        else:
            factors.append(_format_level_match(address, variable, level))
    is_missing = ",".join(_format_missing_check(*member) for member in members)
    return f"=IF(OR({is_missing}),0,SUMPRODUCT({'*'.join(factors)}))"


def _format_missing_check(address: str, variable: InputVariable) -> str:
    markers = [repr(number) for number in parse_option_numbers(variable.missing)]
    text = f'TRIM({address}&"")'
    return f"""OR({text}=""{"".join(f',{text}={marker}&""' for marker in markers)})"""


def _format_level_match(address: str, variable: InputVariable, cells: str) -> str:
    """Return the array of whether each of `cells` is the typed level; "=" ignores case."""
    levels, text = variable.levels or [], f'TRIM({address}&"")'
    is_case_sensitive = len(set(map(str.casefold, levels))) < len(levels)
    return f"EXACT({cells},{text})" if is_case_sensitive else f"({cells}={text})"


def _format_range_check(address: str, variable: InputVariable) -> str:
    low, high = variable.plausible_range
    return f"AND(ISNUMBER({address}),{address}>={low:.15g},{address}<={high:.15g})"


def _describe_range(variable: InputVariable) -> str:
    return "Type a number from {:g} to {:g}".format(*variable.plausible_range)


def _format_range(letter: str, row_numbers: pd.Index) -> str:
    return f"Points!${letter}${row_numbers[0]}:${letter}${row_numbers[-1]}"


def _make_input_cell(
    sheet: Any, address: str, variable: InputVariable, rows: pd.DataFrame
) -> WriteOnlyCell:
    cell = WriteOnlyCell(sheet)
    cell.fill = PatternFill("solid", fgColor="FFF6CC")
    if variable.levels is None:
        checks = _format_missing_check(address, variable), _format_range_check(address, variable)
        rule = DataValidation(
            "custom", "OR({},{})".format(*checks), error=_describe_range(variable)
        )
    else:
        cell.number_format = "@"  # keeps a code such as "042" as it is typed
        rule = DataValidation("list", _format_range("D", rows.index[:-1]), error="Unknown category")
    rule.sqref, rule.allow_blank, rule.showErrorMessage = address.lstrip("$"), True, True
    sheet.data_validations.append(rule)
    return cell


def _make_bold_cell(sheet: Any, text: str) -> WriteOnlyCell:
    cell = make_sheet_cell(sheet, text)
    cell.font = Font(bold=True)
    return cell
