"""Prediction of a directory or a list of scans with a fitted scene classifier."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import HypermarginError, InputError, OutputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.io.extensions import has_map_extension
from hypermargin.io.outputs.planning import OutputPlan, check_outputs, plan_outputs
from hypermargin.io.outputs.staging import create_output_directories, stage_outputs
from hypermargin.io.paths import (
    PathLike,
    get_related_files,
    is_path,
    is_point_table,
    split_mask_values,
    split_name,
)
from hypermargin.io.products.detection import has_product
from hypermargin.io.raster.directories import find_scenes
from hypermargin.workflows.scene.mapping import RASTER_OUTPUT_TYPES, get_legend
from hypermargin.workflows.scene.methods import describe_method
from hypermargin.workflows.scene.predict import PredictJob, predict_scan
from hypermargin.workflows.scene.result import MapResult
from hypermargin.workflows.scene.scan_lists import Scan, resolve_scan_list
from hypermargin.workflows.scene.summary import MIN_UNKNOWN_FRACTION

FRACTIONS_FILENAME = "class_shares.csv"


@dataclass
class DirectoryResult:
    """The map path and class fractions of each mapped scan, and the error of each failed scan.

    Attributes
    ----------
    method : str
        The name of the model's method.
    class_names : list of str
        The classes, in the order of each scan's ``shares``.
    outputs : dict of str to Path
        The files and directories that were written, by role.
    scans : list of dict
        For each mapped scan: its name, map path, pixel count, class fractions and mean confidence.
    failures : dict of str to str
        The error message of each scan that was not mapped.
    notes, warnings : list of str
        The messages about the scans.
    """

    method: str
    class_names: list[str]
    outputs: dict[str, Path]
    scans: list[dict[str, Any]] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add_scan(self, name: str, result: MapResult) -> None:
        statistics = result.statistics
        assert statistics is not None
        mapped_count = statistics.pixel_counts.sum()
        confidence_sum = np.nansum(statistics.mean_confidence * statistics.pixel_counts)
        entry = {
            "scan": name,
            "map": str(result.outputs["map"]),
            "pixels": statistics.valid_pixel_count,
            "unclassified": statistics.unclassified_count / statistics.valid_pixel_count,
            "unknown": statistics.unknown_pixel_count / statistics.valid_pixel_count,
            "corrected": bool(result.adaptation and result.adaptation.correction),
            "shares": statistics.class_fractions.tolist(),
            "mean_confidence": float(confidence_sum / mapped_count) if mapped_count else np.nan,
        }
        if statistics.min_area_pixels:
            entry["min_area_pixels"] = statistics.min_area_pixels
        if result.accuracy:
            entry["overall_accuracy"] = result.accuracy.overall_accuracy
            entry["tested_pixels"] = int(result.accuracy.confusion.support.sum())
        self.scans.append(entry)
        warnings = result.warnings
        self.warnings += [text if text in result.notes else f"{name}: {text}" for text in warnings]
        self.notes += [note for note in result.notes if note not in [*self.notes, *warnings]]

    def to_frame(self) -> Any:
        """Return a DataFrame with each class's fraction of each mapped scan's valid pixels."""
        import pandas as pd

        rows = [
            [scan["scan"], scan["pixels"], *scan["shares"], scan["unclassified"]]
            for scan in self.scans
        ]
        frame = pd.DataFrame(rows, columns=["scan", "pixels", *self.class_names, "unclassified"])
        for key, minimum in ("unknown", MIN_UNKNOWN_FRACTION), ("corrected", True):
            if max(values := [scan[key] for scan in self.scans], default=0) >= minimum:
                frame.insert(frame.shape[1], key, values, allow_duplicates=True)
        if any("overall_accuracy" in scan for scan in self.scans):
            accuracies = [scan.get("overall_accuracy") for scan in self.scans]
            frame.insert(frame.shape[1], "overall_accuracy", accuracies, allow_duplicates=True)
        return frame

    def _repr_html_(self) -> str:
        from hypermargin.report.scene.notebook import format_table_html
        from hypermargin.report.scene.tables import make_fractions_table

        failures = [f"{scan} was not mapped. {error}" for scan, error in self.failures.items()]
        return format_table_html(
            make_fractions_table(self.summary()), failures + self.warnings + self.notes
        )

    def summary(self) -> dict[str, Any]:
        """Return the object that the command prints as JSON."""
        return {
            "method": self.method,
            "classes": self.class_names,
            "scans": self.scans,
            "failures": self.failures,
            "outputs": {output_type: str(path) for output_type, path in self.outputs.items()},
            "warnings": self.warnings,
            "notes": self.notes,
        }


def find_scan_collection(source: Any, output: PathLike | None) -> Path | None:
    """Return `source` if it is a list of scans, or a directory whose maps go to a directory.

    A directory that is mapped to one file, or to none, is a sensor product.
    """
    source = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    if not is_path(source):
        return None
    path = Path(source).expanduser()
    if path.is_dir() and (output is None or has_map_extension(output)):
        return None if has_product(path) else path
    return path if path.is_dir() or (is_point_table(path) and path.is_file()) else None


def predict_scans(
    job: PredictJob, collection: Path, *, progress: Progress = ignore_progress
) -> DirectoryResult:
    """Map every scan in the directory or list `collection`, continuing after scans that fail.

    The job's raster outputs are directories, with one file per scan.
    Each scan's files are published together, so an interrupted run keeps the finished scans.
    """
    scans = (
        _list_directory_scans(job, collection)
        if collection.is_dir()
        else resolve_scan_list(collection)
    )
    if not scans:
        raise InputError(
            f"{collection} holds no scene. Name a directory of scans, or one scene's file."
        )
    if job.outputs["map"] is None:
        raise InputError(f"{collection} holds several scans. Give a directory for their maps.")
    output_directories = {
        output_type: path.expanduser()
        for output_type in RASTER_OUTPUT_TYPES
        if (path := job.outputs.get(output_type))
    }
    if collection.resolve() in [directory.resolve() for directory in output_directories.values()]:
        raise OutputError(
            f"{collection} holds the scans, and maps would be read as scans "
            "in the next run. Choose another output directory."
        )
    inputs = job.list_inputs(collection, [scan.files for scan in scans])
    with create_output_directories(output_directories.values()):
        return _map_scans(job, scans, inputs, output_directories, progress)


def _list_directory_scans(job: PredictJob, directory: Path) -> list[Scan]:
    """Return the scenes in `directory`, except the job's mask and references."""
    options = (job.options.get(name) for name in ("mask", "white", "dark"))
    files = (split_name(split_mask_values(value)[0])[0] for value in options if is_path(value))
    excluded = {related for file in files if file.is_file() for related in get_related_files(file)}
    return [Scan(path) for path in find_scenes(directory) if path.resolve() not in excluded]


def _map_scans(
    job: PredictJob,
    scans: list[Scan],
    inputs: list[Any],
    output_directories: dict[str, Path],
    progress: Progress,
) -> DirectoryResult:
    names = _name_scans([Path(scan.scene) for scan in scans])
    scan_output_paths = [_make_output_paths(stem, output_directories) for _, stem in names]
    tables_plan = plan_outputs(
        {
            "shares": output_directories["map"] / FRACTIONS_FILENAME,
            "report": job.outputs.get("report"),
        },
        inputs,
        overwrite=job.overwrite,
    )
    # One check of all scans' outputs finds conflicts among them, and lists the inputs only once.
    check_outputs(
        [path for paths in scan_output_paths for path in paths.values()], inputs, job.overwrite
    )
    scan_plans = [plan_outputs(paths, overwrite=job.overwrite) for paths in scan_output_paths]
    result = DirectoryResult(
        describe_method(job.model),
        list(map(get_legend(job.model).get_name, job.model.classes_)),
        {"maps": output_directories["map"]} | tables_plan.paths,
    )
    images = []
    for done, (scan, (name, _), plan) in enumerate(zip(scans, names, scan_plans, strict=True)):
        progress("Mapping scans", done, len(scans))
        try:
            scan_result = predict_scan(job, scan, plan)
        except HypermarginError as error:
            result.failures[name] = str(error)
            continue
        result.add_scan(name, scan_result)
        if "report" in tables_plan.paths and (statistics := scan_result.statistics):
            from hypermargin.report.scene.pages import make_scan_images

            images.append(make_scan_images(scan_result.scenes[0], scan_result.legend, statistics))
    if result.scans:
        _write_tables(job, result, images, tables_plan)
    else:
        result.outputs = {}
    return result


def _write_tables(
    job: PredictJob, result: DirectoryResult, images: list[dict[str, Any]], plan: OutputPlan
) -> None:
    from hypermargin.io.table.writer import write_frame

    with stage_outputs(plan) as staged_paths:
        write_frame(result.to_frame(), staged_paths["shares"])
        if "report" in staged_paths:
            from hypermargin.report.scene.pages import write_directory_page

            colours = list(map(get_legend(job.model).get_colour, job.model.classes_))
            summary = result.summary()
            write_directory_page(staged_paths["report"], summary, colours, images, job.command)


def _name_scans(paths: list[Path]) -> list[tuple[str, str]]:
    """Return each scan's name and the stem of its outputs, both with as few parts as are unique."""
    stem_counts = Counter(path.stem.casefold() for path in paths)
    name_counts = Counter(path.name.casefold() for path in paths)
    root = os.path.commonpath([path.absolute().parent for path in paths])
    names = [
        path.name if name_counts[path.name.casefold()] == 1 else os.path.relpath(path, root)
        for path in paths
    ]
    return [
        (name, path.stem if stem_counts[path.stem.casefold()] == 1 else name.replace(os.sep, "_"))
        for path, name in zip(paths, names, strict=True)
    ]


def _make_output_paths(stem: str, output_directories: dict[str, Path]) -> dict[str, Path]:
    return {
        output_type: directory / f"{stem}{'' if output_type == 'map' else f'_{output_type}'}.tif"
        for output_type, directory in output_directories.items()
    }
