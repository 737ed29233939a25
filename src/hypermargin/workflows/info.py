"""Describe a scene, a label file or a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.io.grids import format_crs
from hypermargin.io.labels.painted import MAX_COLOURS
from hypermargin.io.labels.reader import Labels, read_labels
from hypermargin.io.legend import MAX_ID, Legend
from hypermargin.io.model.archive import is_model_file, load, read_release_version
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs
from hypermargin.io.paths import PathLike, is_point_table, is_vector, split_name
from hypermargin.io.products.detection import has_product, is_product_file
from hypermargin.io.raster.band_statistics import compute_sample_statistics
from hypermargin.io.raster.bands import format_band_ranges
from hypermargin.io.raster.reader import read_scene
from hypermargin.io.raster.scenes import Scene
from hypermargin.workflows.options import expand_options, extract_options, list_option_inputs
from hypermargin.workflows.scene.options import LabelOptions, RasterOptions, SceneOptions

Metadata = dict[str, Any]


@dataclass(frozen=True)
class FileDescription:
    """A file's `metadata`, as JSON values that always include the key ``kind``, and notes."""

    metadata: Metadata
    notes: list[str] = field(default_factory=list)


@expand_options(before="picture")
def describe_file(
    paths: PathLike | Sequence[PathLike],
    *,
    picture: PathLike | None = None,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> FileDescription:
    """Describe the file at `paths`, and write a PNG preview to `picture` if given.

    The preview shows a scene in false colour, or the classes of a label raster.
    """
    paths = as_list(paths)
    file = split_name(paths[0])[0]
    if len(paths) == 1 and (is_model_file(file) or _holds_features(file)):
        if picture is not None:
            raise InputError(
                f"{file} is not an image, so it has no picture. Omit {format_option('picture')}."
            )
        if is_model_file(file):
            return _describe_model_file(file)
        return _describe_vector_file(paths[0], options["class_field"], options["encoding"])
    plan = plan_outputs(
        {"picture": picture},
        [paths, list_option_inputs(SceneOptions, options)],
        overwrite=overwrite,
    )
    scene = read_scene(paths, **extract_options(RasterOptions, options))
    labels, label_notes = _try_read_labels(scene, paths, options)
    description = (
        _describe_scene(scene) if labels is None else _describe_label_raster(labels, scene)
    )
    description.notes.extend(label_notes)
    if picture is not None:
        from hypermargin.report.scene.preview import write_preview

        with stage_outputs(plan) as staged_paths:
            caption = write_preview(staged_paths["picture"], scene, labels)
        description.metadata.update(picture=str(picture), picture_shows=caption)
    return description


def _holds_features(file: Path) -> bool:
    if file.suffix.lower() == ".zip" and file.is_file():
        return not has_product(file)
    return is_vector(file) or (is_point_table(file) and not is_product_file(file))


def _try_read_labels(
    scene: Scene, paths: Sequence[PathLike], options: SceneOptions
) -> tuple[Labels | None, list[str]]:
    """Return the raster as labels if it has class names or few integer values, and notes."""
    raster = scene.stack.rasters[0]
    if len(paths) > 1 or (scene.band_count > 1 and raster.format != "PNG"):
        return None, []
    try:
        labels = read_labels(paths[0], **extract_options(LabelOptions, options))
    except InputError as error:
        return None, [str(error)] * (format_option("unlabelled", 0) in str(error))
    return (labels if raster.classes or len(labels.counts) <= MAX_COLOURS else None), []


def _get_image_metadata(scene: Scene, file_type: str) -> Metadata:
    grid = scene.grid
    return {
        "kind": file_type,
        "file": scene.name,
        "format": scene.stack.sensor
        or ", ".join(dict.fromkeys(raster.format for raster in scene.stack.rasters)),
        "rows": grid.shape[0],
        "columns": grid.shape[1],
        "crs": format_crs(grid.crs) if grid.crs else None,
        "grid": grid.format_summary(),
        "extent": grid.format_extent() if grid.is_georeferenced else None,
    }


def _describe_scene(scene: Scene) -> FileDescription:
    stack, statistics = scene.stack, compute_sample_statistics(scene)
    bands = [stack.bands[number - 1] for number in scene.band_numbers]
    valid_fraction = (
        statistics.count_usable_pixels(np.ones(len(bands), bool))[0] / statistics.patterns.total()
    )
    nodata = dict.fromkeys([*(band.nodata for band in bands), stack.nodata])
    scales = list(dict.fromkeys(band.scale for band in bands))
    offsets = list(dict.fromkeys(band.offset for band in bands))
    value_range = [np.fmin.reduce(statistics.low), np.fmax.reduce(statistics.high)]
    metadata = _get_image_metadata(scene, "scene") | {
        "bands": scene.band_count,
        "bands_used": format_band_ranges(scene.band_numbers),
        "band_names": scene.band_names and list(scene.band_names),
        "wavelengths_nm": None if scene.wavelengths is None else scene.wavelengths.tolist(),
        "data_type": stack.dtype,
        "nodata": [value for value in nodata if value is not None],
        "scale": scales if scales != [1] else None,
        "offset_after_scale": offsets if offsets != [0] else None,
        "value_range": list(map(float, value_range)) if valid_fraction else None,
        "valid_share": valid_fraction,
    }
    return FileDescription(metadata, scene.notes)


def _describe_label_raster(labels: Labels, scene: Scene) -> FileDescription:
    classes = _list_legend_entries(labels.legend)
    for class_id, row in zip(labels.legend.ids, classes, strict=True):
        row["pixels"] = labels.counts.get(class_id, 0)
    metadata = {"labelled_pixels": sum(labels.counts.values()), "classes": classes}
    return FileDescription(_get_image_metadata(scene, "labels") | metadata, labels.notes)


def _list_legend_entries(legend: Legend) -> list[Metadata]:
    rows = zip(legend.names, legend.values, legend.colours, strict=True)
    return [{"name": name, "id": value, "colour": colour} for name, value, colour in rows]


def _describe_vector_file(
    path: PathLike, class_field: str | None, encoding: str | None
) -> FileDescription:
    from hypermargin.io.labels import vector_labels
    from hypermargin.io.vectors.reader import read_features

    features = read_features(path, class_field, encoding)
    metadata: Metadata = {
        "kind": "labels",
        "file": features.name,
        "features": len(features.geometries),
        "geometry": sorted(
            {geometry.geom_type for geometry in features.geometries if geometry is not None}
        ),
        "crs": format_crs(features.crs) if features.crs else None,
        "extent": features.format_extent(),
        "fields": list(features.fields),
    }
    try:
        field_name = vector_labels.select_class_field(features, class_field)
    except InputError as error:
        if class_field is not None:
            raise
        return FileDescription(metadata, [str(error)])
    classes, codes, notes = vector_labels.read_classes(features, field_name)
    counts = np.bincount(codes, minlength=len(classes) + 1)[1:].tolist()
    rows = [
        {"name": item.name, "features": count} for item, count in zip(classes, counts, strict=True)
    ]
    return FileDescription(metadata | {"class_field": field_name, "classes": rows}, notes)


def _describe_model_file(file: Path) -> FileDescription:
    model = load(file)
    metadata: Metadata = {
        "kind": "model",
        "file": str(file),
        "written_by": f"hypermargin {read_release_version(file)}",
        "estimator": type(model).__name__,
    }
    if hasattr(model, "reach_"):
        return FileDescription(metadata | _get_scene_model_metadata(model))
    if hasattr(model, "describe"):
        return FileDescription(metadata | {"input": "table"} | model.describe())
    attributes = {
        "inputs": getattr(model, "n_features_in_", None),
        "columns": getattr(model, "feature_names_in_", None),
        "classes": getattr(model, "classes_", None),
    }
    return FileDescription(
        metadata | {key: np.asarray(item).tolist() for key, item in attributes.items()}
    )


def _get_scene_model_metadata(model: Any) -> Metadata:
    band_record = model.bands_
    legend = (model.legend_ or Legend()).add_missing_ids(i for i in model.classes_ if i <= MAX_ID)
    entries = zip(legend.ids, _list_legend_entries(legend), strict=True)
    return {
        "input": "scene",
        "bands": band_record.count if band_record else model.n_bands_,
        "bands_used": format_band_ranges(
            band_record.numbers if band_record else (model.bands_used_ + 1).tolist()
        ),
        "band_names": (
            [band_record.names[number - 1] for number in band_record.numbers]
            if band_record and band_record.names
            else None
        ),
        "wavelengths_nm": (
            list(band_record.wavelengths) if band_record and band_record.wavelengths else None
        ),
        "reach_pixels": model.reach_,
        "rounds": len(model.rounds_),
        "classes": [row for class_id, row in entries if class_id in model.classes_],
    }
