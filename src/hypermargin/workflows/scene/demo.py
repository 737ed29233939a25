"""The demo: the pixel SVM and SpatialBoost on Indian Pines, with 30 labelled pixels per class."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import import_extra
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.evaluation.protocols import split_labels
from hypermargin.io.drivers.gdal import open_dataset
from hypermargin.io.legend import Legend
from hypermargin.io.maps import write_class_ids
from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import create_output_directories, stage_outputs
from hypermargin.io.raster.reader import read_scene
from hypermargin.report.scene.false_colour import make_false_colour
from hypermargin.report.scene.plots import paint_classes, save_panels
from hypermargin.workflows.scene.classify import classify
from hypermargin.workflows.scene.mapping import get_legend
from hypermargin.workflows.scene.result import MapResult

PROTOCOL = "per_class_30"
ATTRIBUTION = (
    "Indian Pines: Baumgardner, Biehl and Landgrebe, Purdue University, "
    "doi:10.4231/R7RX991C, CC BY 3.0."
)
_SCENE_NAME = "indian_pines.tif"
_CLASS_NAMES = (
    "Alfalfa, Corn-notill, Corn-mintill, Corn, Grass-pasture, Grass-trees, Grass-pasture-mowed, "
    "Hay-windrowed, Oats, Soybean-notill, Soybean-mintill, Soybean-clean, Wheat, Woods, "
    "Buildings-grass-trees-drives, Stone-steel-towers"
)
_LEGEND = Legend.from_ids(range(1, 17), _CLASS_NAMES.split(", "))


@dataclass
class DemoResult:
    """The `MapResult` of each method, and the paths of the output files."""

    methods: dict[str, MapResult]
    outputs: dict[str, Path]

    def summary(self) -> dict[str, Any]:
        summaries = {name: result.summary() for name, result in self.methods.items()}
        metric_names = ("overall_accuracy", "average_accuracy", "kappa")
        return {
            **{key: summaries["spatialboost"][key] for key in metric_names},
            "methods": {
                name: {key: summary[key] for key in metric_names}
                for name, summary in summaries.items()
            },
            "protocol": PROTOCOL,
            "data": ATTRIBUTION,
            "outputs": {output_type: str(path) for output_type, path in self.outputs.items()},
        }


def run_demo(
    output_directory: Path,
    *,
    report: Path | None = None,
    seed: int = 0,
    overwrite: bool = False,
    command: str = "hypermargin demo",
    progress: Progress = ignore_progress,
) -> DemoResult:
    """Write the comparison image, map, report and input rasters to `output_directory`."""
    output_directory = output_directory.expanduser()
    requested_paths = {
        "picture": output_directory / "maps.png",
        "map": output_directory / "map.tif",
        "report": report or output_directory / "report.html",
        "scene": output_directory / _SCENE_NAME,
        **{name: output_directory / f"{name}.tif" for name in ("truth", "train", "test")},
    }
    with create_output_directories([output_directory]):
        plan = plan_outputs(requested_paths, overwrite=overwrite)
        with stage_outputs(plan) as staged_paths:
            methods = _compare_methods(staged_paths, seed, command, progress)
    return DemoResult(methods, plan.paths)


def prepare_demo_scene(output_directory: Path) -> Path:
    """Write the scene to `output_directory` unless it is there, and return its path."""
    path = output_directory.expanduser() / _SCENE_NAME
    if not path.exists():
        with (
            create_output_directories([path.parent]),
            stage_outputs(plan_outputs({"scene": path})) as staged_paths,
        ):
            _write_scene(staged_paths["scene"])
    return path


def _compare_methods(
    staged_paths: dict[str, Path], seed: int, command: str, progress: Progress
) -> dict[str, MapResult]:
    truth = _write_scene(staged_paths["scene"])
    train, test = split_labels(truth, PROTOCOL, seed)
    scene = read_scene(staged_paths["scene"])
    for name, labels in ("truth", truth), ("train", train), ("test", test):
        write_class_ids(staged_paths[name], np.asarray(labels), scene.grid, _LEGEND, is_labels=True)

    svm_result, spatialboost_result = (
        classify(
            scene,
            staged_paths["train"],
            test=staged_paths["test"],
            method=method,
            seed=seed,
            progress=progress,
        )
        for method in ("svm", "spatialboost")
    )
    write_class_ids(
        staged_paths["map"],
        np.asarray(spatialboost_result.map),
        scene.grid,
        get_legend(spatialboost_result.model),
    )
    # The report lists the outputs.
    spatialboost_result.outputs = {
        output_type: staged_paths[output_type] for output_type in ("map", "report")
    }
    spatialboost_result.write_report(staged_paths["report"], command, progress)

    panels = {
        "False colour": make_false_colour(scene).image,
        "Ground truth": _paint_demo_classes(truth),
    }
    for title, result in ("Pixel SVM", svm_result), ("SpatialBoost", spatialboost_result):
        accuracy = result.summary()["overall_accuracy"]
        panels[f"{title}: {accuracy:.1%}"] = _paint_demo_classes(result.map)
    with wrap_write_errors(staged_paths["picture"]):
        save_panels(staged_paths["picture"], panels, _LEGEND.names, _LEGEND.colours)
    return {"svm": svm_result, "spatialboost": spatialboost_result}


def _paint_demo_classes(classes: Any) -> np.ndarray:
    return paint_classes(classes, _LEGEND.ids, _LEGEND.colours)


def _write_scene(path: Path) -> np.ndarray:
    """Write Indian Pines to `path`, and return its ground truth."""
    dataset = import_extra("tensorly.datasets", "demo").load_indian_pines()
    cube, (truth, wavelengths) = np.asarray(dataset.tensor, dtype=np.uint16), dataset.ticks
    n_rows, n_cols, n_bands = cube.shape
    profile: dict[str, Any] = {"height": n_rows, "width": n_cols, "count": n_bands}
    with (
        wrap_write_errors(path),
        open_dataset(path, "w", driver="GTiff", dtype=cube.dtype, **profile) as file,
    ):
        file.write(np.moveaxis(cube, 2, 0))
        file.update_tags(TIFFTAG_COPYRIGHT=ATTRIBUTION)
        for band, wavelength in enumerate(wavelengths, 1):
            file.update_tags(band, wavelength=wavelength, wavelength_units="Nanometers")
    return np.asarray(truth)
