"""The map summary that ``classify``, ``predict`` and ``assess`` print."""

from typing import Any

from hypermargin.cli import console
from hypermargin.core.formatting import pluralize


def print_map_summary(summary: dict[str, Any], as_json: bool) -> None:
    """Print the result of `MapResult.summary` as text, or as JSON if `as_json`."""
    from hypermargin.report.scene.tables import list_other_notes

    console.print_notes(list_other_notes(summary))
    if as_json:
        console.print_json(summary)
    else:
        _print_text_summary(summary)
    console.print_warnings(summary["warnings"])


def _print_text_summary(summary: dict[str, Any]) -> None:
    from hypermargin.report.formatting import format_percent
    from hypermargin.report.scene import tables

    console.print_table(*tables.make_class_table(summary, tables.SUMMARY_COLUMNS))
    print()
    metrics = tables.make_headline(summary)
    for name, value, detail in metrics:
        print(f"{name}: {value} ({detail})")
    if metrics and summary["untested_classes"]:
        console.print_text(f"Not tested: {', '.join(summary['untested_classes'])}.")
    if "accuracy_method" in summary:
        console.print_text(f"{summary['accuracy_scope']} {summary['accuracy_method']}".strip())
    if "bag_accuracies" in summary:
        bag_accuracies = ", ".join(map(format_percent, summary["bag_accuracies"]))
        console.print_text(f"Out-of-bag accuracy of each bag: {bag_accuracies}.")
    if "smoothing" in summary:
        print(f"Smoothing: {summary['smoothing']:.2f}, on a scale from 0 to 1.")
    if "min_area_pixels" in summary:
        print(f"Minimum mapping unit: {pluralize(summary['min_area_pixels'], 'pixel')}.")
    if text := tables.describe_unknown_area(summary):
        console.print_text(text)
    if (count := summary.get("unclassified_pixels", 0)) > tables.count_rejected_pixels(summary):
        print(f"{count:,} pixels {tables.describe_unclassified_reason(summary)}.")
    console.print_outputs(summary["outputs"])
