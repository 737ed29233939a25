"""Tiled mapping of a scene into output files, with statistics accumulated per tile."""

import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.evaluation.map_statistics import MapStatistics
from hypermargin.io.legend import Legend
from hypermargin.io.maps import open_layers_writer, open_map_writer
from hypermargin.io.raster.scenes import Scene
from hypermargin.spatial.base import SceneClassifier, make_planning_stub
from hypermargin.spatial.cluster import check_cluster
from hypermargin.spatial.tile_plan import plan_tiles
from hypermargin.spatial.tiles import check_device, get_tile_bytes_per_pixel, predict_tiles
from hypermargin.workflows.scene.adaptation import Adaptation, correct_source
from hypermargin.workflows.scene.postprocessing.min_area import MinArea
from hypermargin.workflows.scene.postprocessing.sieve import sieve_tiles

RASTER_OUTPUT_TYPES = ("map", "probabilities", "confidence", "novelty")


@dataclass(frozen=True)
class MapSettings:
    """Validated mapping options. `memory` is in bytes."""

    min_confidence: float = 0
    memory: int | None = None
    scheduler: str | None = None
    device: str = "cpu"
    min_area: MinArea | None = None
    reject_unknown: bool = False

    @classmethod
    def from_options(
        cls, options: Mapping[str, Any], models: Iterable[SceneClassifier] = ()
    ) -> MapSettings:
        """Validate the `MappingOptions` in `options` for `models`, before any is fitted."""
        min_confidence, memory = options.get("min_confidence"), options.get("memory")
        scheduler, device = options.get("scheduler"), options.get("device", cls.device)
        if min_confidence is not None and not 0 <= min_confidence <= 1:
            raise InputError(
                f"The minimum confidence is {min_confidence:g}. Give a value from 0 to 1, "
                "such as 0.8."
            )
        if scheduler is not None and device != "cpu":
            raise InputError(
                "A cluster maps on its CPUs. "
                f"Give {format_option('scheduler')} or {format_option('device')}, not both."
            )
        for model in models:
            check_device(model, device)
        if scheduler is not None:
            check_cluster(scheduler)
        memory_bytes = _parse_memory_size(memory) if isinstance(memory, str) else memory
        min_area = None if options.get("min_area") is None else MinArea.parse(options["min_area"])
        reject_unknown = bool(options.get("reject_unknown"))
        return cls(min_confidence or 0, memory_bytes, scheduler, device, min_area, reject_unknown)

    def make_statistics(
        self,
        shape: tuple[int, ...],
        classes: np.ndarray,
        probes: np.ndarray | None = None,
        min_pixel_count: int | None = None,
    ) -> MapStatistics:
        """Return empty statistics, which leave out the pixels that these settings reject."""
        return MapStatistics(
            shape[:2], classes, self.min_confidence, probes, min_pixel_count, self.reject_unknown
        )

    def count_min_pixels(self, scene: Scene) -> int | None:
        """Return `min_area` in pixels of `scene`; raise `InputError` if it does not suit it."""
        return None if self.min_area is None else self.min_area.count_pixels(scene)

    def check_memory(
        self, models: Iterable[SceneClassifier], shape: tuple[int, ...], classes: np.ndarray
    ) -> None:
        """Raise `InputError` before fitting if `memory` may be too small for one of `models`."""
        if self.memory is None:
            return
        candidates = (make_planning_stub(model, classes, shape[2]) for model in models)
        if stubs := [stub for stub in candidates if stub is not None]:
            max_halo = max(stub.reach_ for stub in stubs)
            plan_tiles(shape, max_halo, max(map(get_tile_bytes_per_pixel, stubs)), self.memory)


def _parse_memory_size(size: str) -> int:
    """Convert a size such as "500MB" or "2GiB" to bytes."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?)b?|b)\s*", size.lower())
    if not match:
        raise InputError(f"{size!r} is not an amount of memory. Give one such as 500MB or 2GB.")
    number, prefix, binary_marker = match.groups()
    return int(float(number) * (1024 if binary_marker else 1000) ** " kmgt".index(prefix or " "))


def get_legend(model: SceneClassifier) -> Legend:
    """Return the model's legend, with default entries for the classes that it does not name."""
    return (model.legend_ or Legend()).add_missing_ids(model.classes_)


def allocate_map(model: SceneClassifier, scene: Scene) -> np.ndarray:
    """Return a zero-filled class map of the smallest dtype that holds the model's class ids."""
    return np.zeros(scene.shape[:2], dtype=np.min_scalar_type(model.classes_.max()))


def map_scene(
    model: SceneClassifier,
    scene: Scene,
    seed_labels: Any,
    output_paths: dict[str, Path],
    settings: MapSettings,
    *,
    probe_positions: np.ndarray | None = None,
    out: np.ndarray | None = None,
    adaptation: Adaptation | None = None,
    progress: Progress = ignore_progress,
) -> MapStatistics:
    """Map `scene`, and write those of the `RASTER_OUTPUT_TYPES` that are in `output_paths`.

    `seed_labels` are the scene's known labels, or None. `out`, if given, receives the class map.
    The returned statistics include the predictions at the (row, col) `probe_positions`.
    """
    min_pixel_count = settings.count_min_pixels(scene)
    needs_sieve = min_pixel_count is not None and min_pixel_count > 1
    tiles = predict_tiles(
        model,
        correct_source(model, scene, adaptation),
        seed_labels,
        memory=settings.memory,
        scheduler=settings.scheduler,
        device=settings.device,
        detail="probabilities" if needs_sieve or "probabilities" in output_paths else "confidence",
        progress=progress,
    )
    statistics = settings.make_statistics(
        scene.shape, model.classes_, probe_positions, min_pixel_count
    )
    if needs_sieve and min_pixel_count:
        # The system's temporary directory may be in memory.
        directory = next((path.parent for path in output_paths.values()), None)
        tiles = sieve_tiles(
            tiles, scene.shape[:2], model.classes_, min_pixel_count, directory, progress
        )
    with ExitStack() as stack:
        writers = _open_writers(output_paths, scene, model, stack)
        for window, tile in tiles:
            assert tile.confidence is not None and tile.novelty is not None
            class_ids = statistics.add_tile(
                window,
                tile.classes,
                tile.confidence,
                scene.grid.compute_pixel_areas(window),
                tile.novelty,
            )
            layers = {
                "map": class_ids,
                "probabilities": tile.probabilities,
                "confidence": tile.confidence[..., None],
                "novelty": tile.novelty[..., None],
            }
            for output_type, write_window in writers.items():
                write_window(window, layers[output_type])
            if out is not None:
                out[window.slices] = class_ids
        if not statistics.valid_pixel_count:
            raise InputError(
                f"{scene.name} holds no data to map. "
                f"Check {format_option('nodata')} and {format_option('mask')}."
            )
    return statistics


def _open_writers(
    output_paths: dict[str, Path], scene: Scene, model: SceneClassifier, stack: ExitStack
) -> dict[str, Any]:
    legend = get_legend(model)
    openers: dict[str, Any] = {
        "map": (open_map_writer, legend),
        "probabilities": (open_layers_writer, list(map(legend.get_name, model.classes_))),
        "confidence": (open_layers_writer, ["confidence"]),
        "novelty": (open_layers_writer, ["novelty"]),
    }
    return {
        output_type: stack.enter_context(
            opener(output_paths[output_type], scene.grid, band_metadata)
        )
        for output_type, (opener, band_metadata) in openers.items()
        if output_type in output_paths
    }
