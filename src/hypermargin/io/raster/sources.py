"""Opening of the files, products and in-memory images that form one scene."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.arguments import as_list
from hypermargin.core.conversion import get_library
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option
from hypermargin.io.drivers.detection import open_rasters
from hypermargin.io.grids import Grid
from hypermargin.io.paths import is_path
from hypermargin.io.products.detection import open_product
from hypermargin.io.raster.common_grid import choose_common_grid
from hypermargin.io.raster.stacks import Stack

MAX_PIXELS = 10**10
MAX_BANDS = 10_000


def open_stack(
    sources: Any,
    *,
    stack: bool = False,
    band_axis: int | None = None,
    quality_mask: bool = True,
    role: str = "scene",
) -> Stack:
    """Open one source or a list of them, on one grid and with no band selected yet."""
    is_single = isinstance(sources, np.ndarray) or get_library(sources) is not None
    source_list = [sources] if is_single else as_list(sources)
    if not source_list:
        raise InputError("No scene was given. Name at least one file.")
    parts = [_open_source(source, band_axis, quality_mask, role) for source in source_list]
    multiband_parts = [part for part in parts if len(part.bands) > 1]
    if len(parts) > 1 and multiband_parts and not stack:
        raise InputError(
            f"{multiband_parts[0].name} has {len(multiband_parts[0].bands)} bands, "
            "and other files were given too. "
            f"Add {format_option('stack', True)} if together they are one scene; "
            f"to train on several scenes, list them with {format_option('scenes')} in classify."
        )
    scene = parts[0] if len(parts) == 1 else _join_stacks(parts)
    check_size(scene.name, scene.grid, len(scene.bands))
    moved = [r.name for r in scene.rasters if not r.grid.is_same_grid(scene.grid)]
    if moved and (len(parts) > 1 or not scene.sensor):
        note = (
            f"Aligned {format_list((Path(name).name for name in moved), 3)} to the finest image "
            f"grid ({scene.grid.format_summary()}), by nearest neighbour."
        )
        scene = scene.set_note("alignment", note)
    return scene


def check_size(name: str, grid: Grid, band_count: int) -> None:
    """Raise `InputError` if an image exceeds `MAX_PIXELS` or `MAX_BANDS`."""
    if math.prod(grid.shape) > MAX_PIXELS or band_count > MAX_BANDS:
        remedy = (
            "Crop it, or correct its header."
            if band_count <= MAX_BANDS
            else f"If its bands come first, add {format_option('band_axis', 0)}."
        )
        raise InputError(
            f"{name} has {grid.shape[0]:,} × {grid.shape[1]:,} pixels of {band_count:,} bands; the "
            f"limits are {MAX_PIXELS:,} pixels and {MAX_BANDS:,} bands. {remedy}"
        )


def _open_source(source: Any, band_axis: int | None, quality_mask: bool, role: str) -> Stack:
    if not (is_path(source) and (opened := open_product(source))):
        rasters = tuple(open_rasters(source, role, band_axis=band_axis))
        name = rasters[0].name if len(rasters) == 1 else rasters[0].name.rpartition(":")[0]
        files = tuple({raster.path for raster in rasters if raster.path})
        return Stack(name, rasters, choose_common_grid(rasters), files=files)
    product, name = opened.product, str(Path(source))
    if band_axis is not None:
        raise InputError(f"{name} states its own axes. Omit {format_option('band_axis')}.")
    option, notes = format_option("quality_mask", False), dict(enumerate(product.notes))
    if quality_mask and product.missing_layer:
        raise InputError(
            f"{name} lacks its quality layer, {product.missing_layer}, so clouds cannot be masked. "
            f"Download that file too, or add {option}."
        )
    scene = Stack(
        name,
        tuple(product.rasters),
        choose_common_grid(product.rasters),
        files=tuple(opened.files),
        sensor=product.sensor,
        notes={f"product {index}": note for index, note in notes.items()},
        scratch_directories=tuple(opened.scratch_directories),
    )
    if not (quality_mask and product.masks):
        return scene
    note = f"Masked the {product.masked_content} that the product flags; {option} keeps them."
    return replace(scene, quality_masks=tuple(product.masks)).set_note("quality", note)


def _join_stacks(parts: list[Stack]) -> Stack:
    rasters = tuple(raster for part in parts for raster in part.rasters)
    return Stack(
        f"{parts[0].name} (and {len(parts) - 1} more)",
        rasters,
        choose_common_grid(rasters),
        files=tuple(dict.fromkeys(file for part in parts for file in part.files)),
        sensor=", ".join(dict.fromkeys(part.sensor for part in parts if part.sensor)) or None,
        quality_masks=tuple(mask for part in parts for mask in part.quality_masks),
        notes={
            topic if topic == "quality" else f"{topic} of source {index}": note
            for index, part in enumerate(parts)
            for topic, note in part.notes.items()
        },
        scratch_directories=tuple(item for part in parts for item in part.scratch_directories),
    )
