"""The HTML reports of one map, its assessment, a directory of maps, and a comparison of methods."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hypermargin.core.formatting import pluralize
from hypermargin.evaluation.map_statistics import PREVIEW_SIZE, MapStatistics, make_preview
from hypermargin.io.legend import Legend
from hypermargin.io.raster.scenes import Scene
from hypermargin.report.formatting import choose_area_unit
from hypermargin.report.page import write_page
from hypermargin.report.scene import overlays, plots, tables
from hypermargin.report.scene.false_colour import make_false_colour
from hypermargin.report.scene.tables import Summary

_THUMBNAIL_SIZE = 400
_MAX_MARKER_COUNT = 15
_AREA_COLUMNS = [
    *("name", "value", "pixels", "area_m2", "share"),
    *("known", "unknown", "estimated_area", "estimated_share"),
]
_ACCURACY_COLUMNS = [
    "name",
    "training_pixels",
    "tested_pixels",
    "producers_accuracy",
    "users_accuracy",
]


class TrainingContent(NamedTuple):
    """The training labels of a report: each class id's spectra, and a preview of the labels."""

    mean_spectra: dict[int, np.ndarray] | None
    spectral_ranges: dict[int, np.ndarray] | None
    label_preview: np.ndarray | None


def write_map_page(
    path: Path,
    summary: Summary,
    scenes: list[Scene],
    legend: Legend,
    statistics: MapStatistics | None,
    training: TrainingContent,
    command: str,
) -> None:
    """Write the report of `classify` or `predict`."""
    scene, audit = scenes[0], summary.get("audit")
    subject = scene.display_name if len(scenes) == 1 else f"{len(scenes)} scans"
    label_image = None
    if statistics and training.label_preview is not None:
        label_image = _embed_labels(statistics, training.label_preview, legend)
    write_page(
        path,
        "map.html",
        title=f"Class map of {subject}" if statistics else f"Model trained on {subject}",
        subtitle=f"{len(summary['classes'])} classes, by {summary['method']}",
        summary=summary,
        warnings=tables.list_cautions(summary),
        headline=tables.make_headline(summary) + _make_extent_headline(statistics),
        images=statistics and _make_map_images(scene, legend, statistics),
        unclassified_reason=statistics and tables.describe_unclassified_reason(summary),
        areas=statistics and tables.make_class_table(summary, _AREA_COLUMNS),
        unknown_ground=tables.describe_unknown_area(summary),
        confidences=statistics and tables.make_class_table(summary, ["name", "mean_confidence"]),
        accuracies=tables.make_class_table(summary, _ACCURACY_COLUMNS),
        label_image=label_image,
        markers=[
            ((area["column"] + 0.5) / scene.shape[1], (area["row"] + 0.5) / scene.shape[0])
            for area in (audit["contradicted"][:_MAX_MARKER_COUNT] if audit else [])
        ],
        max_marker_count=_MAX_MARKER_COUNT,
        contradicted=audit and tables.make_contradictions_table(audit, len(scenes) > 1),
        pairs=audit and tables.make_pairs_table(audit),
        spectra=_plot_class_spectra(training, legend, scene),
        rounds=_plot_measured_rounds(summary["rounds"]),
        metadata=_list_metadata(scenes, summary),
        notes=tables.list_other_notes(summary),
        command=command,
    )


def write_assessment_page(
    path: Path,
    summary: Summary,
    map_name: str,
    legend: Legend,
    statistics: MapStatistics,
    points: tuple[np.ndarray, np.ndarray],
    command: str,
) -> None:
    """Write the report of `assess`. `points` are the (row, col) positions and their true ids."""
    write_page(
        path,
        "assessment.html",
        title=f"Accuracy and areas of {map_name}",
        subtitle=f"From {pluralize(summary['tested_pixels'], 'sample point')}",
        summary=summary,
        warnings=summary["warnings"],
        headline=tables.make_headline(summary) + _make_extent_headline(statistics),
        aspect=statistics.shape[1] / statistics.shape[0],
        class_map=_embed_class_map(statistics, legend),
        points=_embed_labels(statistics, make_preview(statistics.shape, *points), legend),
        areas=tables.make_class_table(summary, _AREA_COLUMNS),
        accuracies=tables.make_class_table(summary, _ACCURACY_COLUMNS),
        notes=summary["notes"],
        command=command,
    )


def make_scan_images(scene: Scene, legend: Legend, statistics: MapStatistics) -> dict[str, Any]:
    """Return the thumbnails of one scan for `write_directory_page`."""
    return _make_map_images(scene, legend, statistics, _THUMBNAIL_SIZE)


def write_directory_page(
    path: Path, summary: Summary, colours: list[str], images: list[dict[str, Any]], command: str
) -> None:
    """Write the report of `predict` on several scans. `images` has one item for each."""
    write_page(
        path,
        "directory.html",
        title=f"Class maps of {pluralize(len(summary['scans']), 'scan')}",
        subtitle=f"{len(colours)} classes, by {summary['method']}",
        summary=summary,
        warnings=summary["warnings"],
        colours=colours,
        images=images,
        gradient=plots.CONFIDENCE_GRADIENT,
        fractions=tables.make_fractions_table(summary),
        notes=summary["notes"],
        command=command,
    )


def write_evaluation_page(
    path: Path,
    summary: Summary,
    scene: Scene,
    legend: Legend,
    maps: dict[str, MapStatistics],
    command: str,
) -> None:
    """Write the report of `evaluate`. `maps` has each method's map of the first draw."""
    write_page(
        path,
        "evaluation.html",
        title=f"Methods compared on {scene.display_name}",
        subtitle=f"Protocol {summary['protocol']}",
        draws=tables.describe_draws(summary),
        methods=tables.make_methods_table(summary),
        thin_pixels=tables.describe_thin_pixels(summary),
        mcnemar=tables.make_mcnemar_table(summary),
        mcnemar_description=tables.describe_mcnemar_test(summary),
        by_class=tables.make_methods_by_class_table(summary),
        maps={method: _embed_class_map(statistics, legend) for method, statistics in maps.items()},
        legend=list(zip(legend.names, legend.colours, strict=True)),
        notes=summary["notes"],
        command=command,
    )


def _make_extent_headline(statistics: MapStatistics | None) -> list[tuple[str, str, str]]:
    if statistics is None:
        return []
    pixel_count = f"{statistics.pixel_counts.sum():,}"
    if statistics.areas is None:
        return [("Mapped", pixel_count, "pixels")]
    unit, unit_area = choose_area_unit(statistics.areas.sum())
    return [
        ("Mapped", f"{statistics.areas.sum() / unit_area:,.1f} {unit}", f"{pixel_count} pixels")
    ]


def _embed_class_map(statistics: MapStatistics, legend: Legend, step: int = 1) -> str:
    classes = statistics.preview_classes[::step, ::step]
    image = plots.paint_classes(classes, legend.ids, legend.colours)
    return plots.embed_image(image)


def _make_map_images(
    scene: Scene, legend: Legend, statistics: MapStatistics, size: int = PREVIEW_SIZE
) -> dict[str, Any]:
    """Return the scene, its map, confidence and unknown ground in about `size` squared pixels."""
    false_colour = make_false_colour(scene, PREVIEW_SIZE)
    unknown = overlays.paint_novel_pixels(false_colour.image, statistics.preview_novelty)
    step = math.ceil(math.sqrt(statistics.preview_classes.size) / size)
    return {
        "scene": plots.embed_image(false_colour.image[::step, ::step], lossless=False),
        "bands": false_colour.caption,
        "classes": _embed_class_map(statistics, legend, step),
        "confidence": plots.embed_image(
            plots.paint_confidence(statistics.preview_confidence[::step, ::step])
        ),
        "unknown": plots.embed_image(unknown[::step, ::step], lossless=False),
        "gradient": plots.CONFIDENCE_GRADIENT,
        "step": statistics.step,
        "aspect": scene.shape[1] / scene.shape[0],
    }


def _embed_labels(statistics: MapStatistics, labels: np.ndarray, legend: Legend) -> str:
    return plots.embed_image(overlays.paint_labels(statistics.preview_classes, labels, legend))


def _plot_class_spectra(training: TrainingContent, legend: Legend, scene: Scene) -> str | None:
    if not (spectra := training.mean_spectra):
        return None
    return plots.plot_spectra(
        np.array(list(spectra.values())),
        list(map(legend.get_name, spectra)),
        list(map(legend.get_colour, spectra)),
        scene.band_numbers,
        scene.wavelengths,
        list((training.spectral_ranges or {}).values()),
    )


def _plot_measured_rounds(rounds: list[dict[str, Any]]) -> str | None:
    """Plot `rounds`, or return None if there were too few labels to measure any round's error."""
    has_errors = any(np.isfinite(entry["error"]) for entry in rounds)
    return plots.plot_rounds(rounds) if has_errors else None


def _list_metadata(scenes: list[Scene], summary: Summary) -> list[tuple[str, str]]:
    scene = scenes[0]
    n_rows, n_cols, n_bands = scene.shape
    bands_used = f"{n_bands} of {scene.band_count}"
    if scene.wavelengths is not None:
        bands_used += f", from {scene.wavelengths.min():,.0f} to {scene.wavelengths.max():,.0f} nm"
    metadata = [
        ("Scene" if len(scenes) == 1 else "Scans", ", ".join(item.display_name for item in scenes))
    ]
    if len(scenes) == 1:
        metadata += [
            ("Size", f"{n_rows:,} rows × {n_cols:,} columns"),
            ("Grid", scene.grid.format_summary()),
        ]
    metadata += [("Bands used", bands_used), ("Method", summary["method"])]
    if "smoothing" in summary:
        metadata.append(("Smoothing", f"{summary['smoothing']:.2f}, on a scale from 0 to 1"))
    if adaptation := summary.get("adaptation"):
        text = f"{adaptation['similarity']:.0%} of the pixels resemble the training scene's"
        if adaptation["corrected"]:
            text += "; corrected by gains from {:.2f} to {:.2f}, and offsets".format(
                min(adaptation["gain"]), max(adaptation["gain"])
            )
        metadata.append(("Radiometry", text))
    if "min_area_pixels" in summary:
        metadata.append(("Minimum mapping unit", pluralize(summary["min_area_pixels"], "pixel")))
    file_names = [
        f"{Path(path).name} ({output_type})" for output_type, path in summary["outputs"].items()
    ]
    return [*metadata, ("Files", ", ".join(file_names))]
