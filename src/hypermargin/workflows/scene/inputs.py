"""Reading of the scenes and labels that a workflow trains on."""

from typing import Any

from hypermargin.core.bands import select_common_bands
from hypermargin.io.labels.reader import Labels, read_labels, require_two_classes
from hypermargin.io.raster.reader import read_scene
from hypermargin.io.raster.scenes import Scene
from hypermargin.workflows.options import extract_options
from hypermargin.workflows.scene.options import LabelOptions, RasterOptions, SceneOptions
from hypermargin.workflows.scene.scan_lists import Scan


def read_job_scene(scan: Scan, options: SceneOptions) -> Scene:
    """Read the scene of `scan` with its own options, and otherwise a job's `options`."""
    return read_scene(scan.scene, **extract_options(RasterOptions, options) | scan.options)


def read_job_labels(source: Any, scene: Scene, options: SceneOptions, like: Any = None) -> Labels:
    """Read the labels of `scene` with a job's `options`, and the class ids of `like`."""
    return read_labels(source, scene, like=like, **extract_options(LabelOptions, options))


def read_scans(scans: list[Scan], options: SceneOptions) -> tuple[list[Scene], list[Labels]]:
    """Return the scenes, restricted to their common usable bands, and their labels.

    The legend of the last labels covers the classes of all scans.
    """
    scenes: list[Scene] = []
    labels: list[Labels] = []
    for scan in scans:
        scenes.append(read_job_scene(scan, options))
        previous_labels = labels[-1] if labels else None
        labels.append(read_job_labels(scan.labels, scenes[-1], options, like=previous_labels))
    require_two_classes(labels)
    return select_common_bands(scenes, labels), labels


def collect_notes(*inputs: Any) -> list[str]:
    """Return the unique notes of `inputs` in order, skipping inputs that are None."""
    return list(dict.fromkeys(note for item in inputs if item is not None for note in item.notes))
