"""Text tables of scene workflow summaries, shared by HTML pages and the terminal."""

from collections.abc import Callable
from functools import partial
from math import isfinite, nan
from typing import Any, NamedTuple

from hypermargin.core.formatting import pluralize
from hypermargin.evaluation.metrics import MIN_THIN_PIXEL_COUNT
from hypermargin.report.formatting import choose_area_unit, format_number, format_percent

Summary = dict[str, Any]

SUMMARY_COLUMNS = [
    "name",
    "value",
    "training_pixels",
    "tested_pixels",
    "producers_accuracy",
    "users_accuracy",
    "area_m2",
    "share",
    "unknown",
    "estimated_area",
]

_MIN_TEST_FIELD_COUNT = 6  # with n fields, the smallest p-value is 2 / 2ⁿ


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def make_headline(summary: Summary) -> list[tuple[str, str, str]]:
    """Return the (name, value, detail) of each overall metric; empty if none was measured."""
    if summary.get("accuracy_source", "none") == "none":
        return []
    low, high = map(format_percent, summary["overall_accuracy_interval"])
    tested_class_count = sum(row["tested_pixels"] > 0 for row in summary["classes"])
    title = "Overall accuracy" + " (estimated)" * (summary["accuracy_source"] == "held_out")
    return [
        (
            title,
            format_percent(summary["overall_accuracy"]),
            f"{summary['interval_level']:.0%} interval {low} to {high}",
        ),
        (
            "Average accuracy",
            format_percent(summary["average_accuracy"]),
            f"mean of {tested_class_count} class{'es' * (tested_class_count != 1)}",
        ),
        ("Kappa", format_number(summary["kappa"], ".3f"), "agreement beyond chance"),
    ]


def make_class_table(summary: Summary, keys: list[str]) -> TextTable:
    """Return one row per class, with the columns in `keys` that `summary` has.

    "known", "unknown" and "estimated_area" are areas, or pixel counts without georeferencing.
    """
    classes = summary["classes"]
    size_key, unit, format_size = _choose_size_format(summary)

    def format_estimate(row: Summary, key: str, format_value: Callable[[float], str]) -> str:
        return "{} ({} to {})".format(*map(format_value, [row[key], *row[f"{key}_interval"]]))

    def format_accuracy(row: Summary, key: str) -> str:
        low, high = row.get(f"{key}_interval", (nan, nan))
        interval = f" ({100 * low:.0f} to {100 * high:.0f})" if isfinite(low) else ""
        return format_percent(row[key]) + interval

    unknown_key, estimate_key = f"unknown_{size_key}", f"estimated_{size_key}"
    has_unknown = any(row.get("unknown_pixels") for row in classes)
    area_title = "Mapped" if estimate_key in classes[0] else "Area"
    columns: dict[str, tuple[str, Callable[[Summary], str]]] = {
        "name": ("Class", lambda row: row["name"]),
        "value": ("Value", lambda row: str(row["value"])),
        "training_pixels": ("Labelled", lambda row: f"{row['training_pixels']:,}"),
        "tested_pixels": ("Tested", lambda row: f"{row['tested_pixels']:,}"),
        "producers_accuracy": ("Producer's", partial(format_accuracy, key="producers_accuracy")),
        "users_accuracy": ("User's", partial(format_accuracy, key="users_accuracy")),
        "pixels": ("Pixels", lambda row: f"{row['pixels']:,}"),
        "area_m2": (f"{area_title} ({unit})", lambda row: format_size(row["area_m2"])),
        "share": ("Share", lambda row: format_percent(row["share"])),
        "mean_confidence": ("Mean confidence", lambda row: format_percent(row["mean_confidence"])),
        "known": (f"Known ({unit})", lambda row: format_size(row[size_key] - row[unknown_key])),
        "unknown": (f"Unknown ({unit})", lambda row: format_size(row[unknown_key])),
        "estimated_area": (
            f"Estimated ({unit})",
            partial(format_estimate, key=estimate_key, format_value=format_size),
        ),
        "estimated_share": (
            "Estimated share",
            partial(format_estimate, key="estimated_share", format_value=format_percent),
        ),
    }
    is_shown = {
        "value": any(row["name"] != str(row["value"]) for row in classes),
        "known": has_unknown,
        "unknown": has_unknown,
        "estimated_area": estimate_key in classes[0],
    }
    selected = [columns[key] for key in keys if is_shown.get(key, key in classes[0])]
    rows = [[format_cell(row) for _, format_cell in selected] for row in classes]
    return TextTable([title for title, _ in selected], rows)


def _choose_size_format(summary: Summary) -> tuple[str, str, Callable[[float], str]]:
    """Return the key of the classes' sizes, the name of their unit, and their formatter."""
    if "area_m2" not in summary["classes"][0]:
        return "pixels", "pixels", "{:,.0f}".format
    unit, unit_area = choose_area_unit(sum(row["area_m2"] for row in summary["classes"]))
    return "area_m2", unit, lambda area: f"{area / unit_area:,.2f}"


def describe_unknown_area(summary: Summary) -> str:
    """Describe the extent of the unknown ground, or return "" if there is none."""
    if not summary.get("unknown_pixels"):
        return ""
    size_key, unit, format_size = _choose_size_format(summary)
    size = format_size(summary[f"unknown_{size_key}"])
    treatment = "is left out of the map"
    if not summary["reject_unknown"]:
        treatment = "stays in the map; the table counts it apart"
    return (
        f"Unknown ground covers {size} {'pixel' if size == '1' else unit} "
        f"({summary['unknown_share']:.1%}), and {treatment}."
    )


def count_rejected_pixels(summary: Summary) -> int:
    """Return the number of unknown pixels that `reject_unknown` left out of the map."""
    return int(summary["unknown_pixels"]) if summary.get("reject_unknown") else 0


def describe_unclassified_reason(summary: Summary) -> str:
    """Return the predicate that says why the map's unclassified pixels are so."""
    rejected_count = count_rejected_pixels(summary)
    reasons = ["below the minimum confidence"] * (summary["unclassified_pixels"] > rejected_count)
    return "lie " + " or ".join(reasons + ["on unknown ground"] * bool(rejected_count))


def list_cautions(summary: Summary) -> list[str]:
    """Return the warnings of a map, followed by any limits of its accuracy."""
    cautions = list(summary.get("warnings", []))
    if summary.get("accuracy_source") == "none":
        cautions.append(summary["accuracy_method"])
    elif names := ", ".join(summary.get("untested_classes", [])):
        cautions.append(f"The accuracy excludes the classes that could not be tested: {names}.")
    return cautions


def list_other_notes(summary: Summary) -> list[str]:
    """Return the notes that are not also warnings."""
    return [note for note in summary["notes"] if note not in summary.get("warnings", [])]


def make_contradictions_table(audit: Summary, has_several_scenes: bool) -> TextTable:
    """Return one row per contradicted area, the most doubtful first."""

    def describe_area(area: Summary) -> str:
        text = f"row {area['row']}, column {area['column']}"
        text = f"feature {area['feature']}, at {text}" if area["feature"] else text
        return f"{area['scene']}: {text}" if has_several_scenes else text

    rows = [
        [
            str(rank),
            describe_area(area),
            area["class"],
            area["predicted_class"],
            format_percent(area["agreement"], 0),
            pluralize(area["pixels"], "pixel"),
        ]
        for rank, area in enumerate(audit["contradicted"], 1)
    ]
    return TextTable(["", "Area", "Labelled", "Looks like", "Agreement", "Size"], rows)


def make_pairs_table(audit: Summary) -> TextTable:
    """Return one row per pair of inseparable classes."""
    rows = [
        [*pair["classes"], format_percent(pair["accuracy"], 0)]
        for pair in audit["inseparable_pairs"]
    ]
    return TextTable(["Class", "Other class", "Accuracy"], rows)


def make_fractions_table(summary: Summary) -> TextTable:
    """Return one row of class fractions per scan, with its accuracy if it has test labels."""
    scans = summary["scans"]
    thresholds = {"unclassified": 0, "unknown": 5e-4}  # a few pixels are unknown in most scenes
    extra_columns = [
        key for key, threshold in thresholds.items() if any(scan[key] > threshold for scan in scans)
    ]
    rows = [
        [
            scan["scan"],
            *map(format_percent, [*scan["shares"], *(scan[key] for key in extra_columns)]),
        ]
        for scan in scans
    ]
    titles = {"unclassified": "unclassified", "unknown": "unknown ground"}
    header = ["Scan", *summary["classes"], *(titles[key] for key in extra_columns)]
    if any("overall_accuracy" in scan for scan in scans):
        header.append("Accuracy")
        for row, scan in zip(rows, scans, strict=True):
            row.append(format_percent(scan.get("overall_accuracy", float("nan"))))
    return TextTable(header, rows)


def make_methods_table(summary: Summary) -> TextTable:
    """Return one row per method, with the mean and standard deviation over the draws."""

    def format_mean_sd(metrics: Summary, key: str, factor: int, spec: str) -> str:
        mean, sd = (format_number(factor * metrics[name], spec) for name in (key, f"{key}_sd"))
        return f"{mean} ± {sd}" if isfinite(metrics[f"{key}_sd"]) else mean

    rows = [
        [
            method,
            format_mean_sd(metrics, "overall_accuracy", 100, ".1f"),
            format_mean_sd(metrics, "average_accuracy", 100, ".1f"),
            format_mean_sd(metrics, "thin_accuracy", 100, ".1f"),
            format_mean_sd(metrics, "kappa", 1, ".3f"),
            f"{metrics['seconds']:.1f}",
        ]
        for method, metrics in summary["methods"].items()
    ]
    return TextTable(["Method", "Overall (%)", "Average (%)", "Thin (%)", "Kappa", "Seconds"], rows)


def make_methods_by_class_table(summary: Summary) -> TextTable:
    """Return one row per class, with each method's accuracy."""
    columns = [metrics["class_accuracy"] for metrics in summary["methods"].values()]
    rows = zip(summary["classes"], *columns, strict=True)
    return TextTable(
        ["Class", *summary["methods"]],
        [[name, *map(format_percent, accuracies)] for name, *accuracies in rows],
    )


def make_mcnemar_table(summary: Summary) -> TextTable:
    """Return one row per pair of methods, counting the draws with a significant difference."""
    rows = [
        [
            f"{pair['first']} against {pair['second']}",
            *(f"{pair[key]} of {summary['repeats']}" for key in ("first_better", "second_better")),
            f"{pair['median_p_value']:.3f}" if pair["median_p_value"] >= 0.001 else "< 0.001",
        ]
        for pair in summary["mcnemar"]
    ]
    return TextTable(["Test by field (p < 0.05)", "Better", "Worse", "Median p"], rows)


def describe_draws(summary: Summary) -> str:
    """Describe the size of the draws and the distance from test to training pixels."""
    draws = "One draw" if summary["repeats"] == 1 else f"On average over {summary['repeats']} draws"
    text = (
        f"{draws} ({summary['protocol']}): {summary['training_pixels']:,.0f} training and "
        f"{summary['test_pixels']:,.0f} test pixels. Test pixels lie a median "
        f"{summary['median_distance']:.1f} pixels from the nearest training pixel; "
        f"{summary['share_adjacent']:.0%} touch one and {summary['share_within_5']:.0%} lie "
        "within 5."
    )
    if summary["share_within_5"] > 0.5:
        text += " Expect lower accuracy in areas far from any label: see the fields protocol."
    return text


def describe_thin_pixels(summary: Summary) -> str:
    """Describe the pixels of the thin-structure accuracy, or why it is absent."""
    definition = "test pixels in structures under 3 pixels wide"
    if not any(isfinite(metrics["thin_accuracy"]) for metrics in summary["methods"].values()):
        return f"Thin accuracy is absent: a draw has under {MIN_THIN_PIXEL_COUNT} {definition}."
    return f"Thin accuracy covers the {summary['thin_pixels']:,.0f} {definition}."


def describe_mcnemar_test(summary: Summary) -> str:
    """Describe the test between methods, and the number of fields that it counts."""
    text = (
        "Better and Worse count the draws with a significant difference in overall accuracy. "
        f"The test's observations are fields, not pixels: {summary['test_fields']:,.0f} a draw."
    )
    if summary["test_fields"] < _MIN_TEST_FIELD_COUNT:
        text += f" With under {_MIN_TEST_FIELD_COUNT}, no difference can be significant."
    return text
