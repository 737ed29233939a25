"""Scenes: image cubes that are read lazily from their files, window by window."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.bands import BandStatistics
from hypermargin.core.errors import InputError
from hypermargin.core.labels import SparseLabels, as_sparse_labels
from hypermargin.core.windows import CacheLimits, Window
from hypermargin.io.drivers.stores import split_window
from hypermargin.io.grids import Grid
from hypermargin.io.raster import band_checks
from hypermargin.io.raster.band_record import BandRecord
from hypermargin.io.raster.band_statistics import (
    compute_label_statistics,
    compute_sample_statistics,
)
from hypermargin.io.raster.previews import PreviewRecorder
from hypermargin.io.raster.stacks import Stack

_MAX_PREVIEW_CHUNK_VALUES = 8_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """A lazy ``(rows, cols, bands)`` float32 cube with NaN for nodata, as `read_scene` returns.

    ``numpy.asarray(scene)`` reads the entire cube.

    Attributes
    ----------
    shape : tuple of int
        ``(rows, cols, bands)``, counting only the selected bands.
    grid : Grid
        The size and georeferencing.
    name : str
        The name used in messages.
    files : list of Path
        The files of the image, its mask and its references.
    band_numbers : tuple of int
        The 1-based numbers of the selected bands, in file order.
    band_count : int
        The number of bands in the files, before any were dropped.
    band_names : tuple of str or None
        The names of the selected bands, if the files have them.
    wavelengths : ndarray of shape (bands,) or None
        The wavelengths of the selected bands in nm, if the files have them.
    band_record : BandRecord
        The record that a model stores to read the same bands from other scenes.
    notes : list of str
        The bands that were dropped, and the assumptions that were made.
    stack : Stack
        The underlying rasters.
    """

    stack: Stack
    notes: list[str]
    # The state for repeating the band selection; None once a model or labels have fixed the bands.
    _band_selector: _BandSelector | None = None
    _previews: list[PreviewRecorder] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.stack.shape

    @property
    def grid(self) -> Grid:
        return self.stack.grid

    @property
    def name(self) -> str:
        return self.stack.name

    @property
    def display_name(self) -> str:
        """`name` without its directory, which is irrelevant to the reader of a report."""
        for directory in self.files[0].parents if self.files else ():
            if self.name.startswith(f"{directory}/"):
                return self.name.removeprefix(f"{directory}/")
        return self.name

    @property
    def cache_limits(self) -> CacheLimits:
        """How to traverse the scene, so that its files are decoded about once."""
        return self.stack.cache_limits

    @property
    def files(self) -> list[Path]:
        return list(self.stack.files)

    @property
    def band_numbers(self) -> tuple[int, ...]:
        """The 1-based numbers of the selected bands, in file order."""
        return self.stack.numbers

    @property
    def band_count(self) -> int:
        """The number of bands in the file, before any were dropped."""
        return len(self.stack.bands)

    @property
    def wavelengths(self) -> np.ndarray | None:
        """The wavelengths of the selected bands in nm, or None."""
        return self.stack.wavelengths

    @property
    def band_names(self) -> tuple[str, ...] | None:
        """The names of the selected bands, or None."""
        names = self.stack.band_names
        return names and tuple(names[number - 1] for number in self.band_numbers)

    @property
    def band_record(self) -> BandRecord:
        """The record that a model stores to read the same bands from other scenes."""
        wavelengths, stack = self.wavelengths, self.stack
        return BandRecord(
            self.band_count,
            self.band_numbers,
            None if wavelengths is None else tuple(wavelengths.tolist()),
            stack.dtype,
            stack.nodata,
            stack.scale,
            stack.offset,
            stack.band_names,
            stack.calibration is not None,
        )

    def read(self, window: Window) -> np.ndarray:
        """Read one window of the selected bands.

        Parameters
        ----------
        window : Window
            A window within the scene.

        Returns
        -------
        ndarray of float32, shape (window rows, window cols, bands)
            The scaled values, with NaN for nodata.
        """
        block = self.stack.read(window)
        for preview in self._previews:
            preview.add_block(window, block, preview.bands)
        return block

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(Window.from_shape(self.shape)), dtype)

    def __repr__(self) -> str:
        rows, cols, bands = self.shape
        return f"<Scene {self.name}: {rows} × {cols} pixels, {bands} of {self.band_count} bands>"

    def __reduce__(self) -> tuple[Any, ...]:
        selector = self._band_selector and replace(self._band_selector, statistics_cache={})
        return Scene, (self.stack, self.notes, selector)

    def record_preview(self, size: int, bands: Sequence[int]) -> None:
        """Collect a preview from later reads, so that `read_preview` need not decode them again.

        Parameters
        ----------
        size : int
            The maximum number of rows and of columns in the preview.
        bands : sequence of int
            0-based indices into the selected bands.
        """
        self._previews[:] = [PreviewRecorder(self.shape, size, list(bands))]

    def read_preview(
        self, size: int = 1024, bands: Sequence[int] | None = None
    ) -> tuple[np.ndarray, int]:
        """Read a subsampled copy of the scene.

        Parameters
        ----------
        size : int, default 1024
            The maximum number of rows and of columns in the result.
        bands : sequence of int, default None
            0-based indices into the selected bands; by default all.

        Returns
        -------
        preview : ndarray of float32, shape (preview rows, preview cols, bands)
            Every `step`-th row and column.
        step : int
            The subsampling stride.
        """
        indices = np.arange(self.shape[2]) if bands is None else np.array(bands)
        preview = PreviewRecorder(self.shape, size, indices.tolist())
        for recorded in self._previews:
            if (recorded.step, recorded.bands) == (preview.step, preview.bands):
                preview = recorded
        if not preview.is_recorded.all():
            numbers, order = np.unique(np.array(self.band_numbers)[indices], return_inverse=True)
            stack = self.stack.select_bands(numbers.tolist())
            height = max(1, _MAX_PREVIEW_CHUNK_VALUES // (self.shape[1] * len(numbers)))
            for chunk in split_window(Window.from_shape(self.shape), height, self.shape[1]):
                preview.add_block(chunk, stack.read(chunk), order)
        return preview.pixels.copy(), preview.step

    def select_training_bands(self, labels: Any, record: BandRecord | None = None) -> Scene:
        """Repeat the band selection with the labelled pixels included in the statistics.

        Parameters
        ----------
        labels : array-like of int, shape (rows, cols)
            Class ids, 0 for unlabelled pixels.
        record : BandRecord, default None
            If given, the selection is restricted to these bands, in their order.

        Returns
        -------
        Scene
            The scene with the bands that are usable for training.
        """
        scene = self
        if self._band_selector is not None:
            scene = self._band_selector.select_usable_bands(
                self._band_selector.compute_statistics(as_sparse_labels(labels, self.shape))
            )
        numbers = list(scene.band_numbers)
        notes: list[str] = []
        if record is not None:
            band_checks.check_same_calibration(self.stack, record)
            record_numbers, notes = record.find_bands(self.stack)
            numbers = [number for number in record_numbers if number in scene.band_numbers]
        if not numbers:
            raise InputError(
                f"{self.name} shares no usable band with the preceding scenes. Exclude it."
            )
        return Scene(scene.stack.select_bands(numbers), list(dict.fromkeys(scene.notes + notes)))

    def match_bands(self, record: BandRecord) -> Scene:
        """Select the bands that a model was trained on.

        Parameters
        ----------
        record : BandRecord
            The model's bands, with the options that its training scene was read with.

        Returns
        -------
        Scene
            The scene with exactly those bands.

        Raises
        ------
        InputError
            If the bands' count, names or wavelengths differ, or a required band has no data.
        """
        numbers, name_notes = record.find_bands(self.stack)
        if self._band_selector is None and list(self.band_numbers) == numbers:
            return self
        stack, notes = band_checks.apply_training_options(self.stack.select_bands(numbers), record)
        if unchecked_numbers := sorted(set(numbers) - set(self.band_numbers)):
            notes += band_checks.check_required_bands(stack, unchecked_numbers)
        return Scene(stack, [*stack.notes.values(), *name_notes, *notes])

    def count_usable_pixels(self, labels: Any) -> Counter[int]:
        """Count the labelled pixels that have data in all bands that training would use.

        Parameters
        ----------
        labels : array-like of int, shape (rows, cols)
            Class ids, 0 for unlabelled pixels.

        Returns
        -------
        collections.Counter
            The pixel count of each class id.
        """
        selector = self._band_selector or _BandSelector(self.stack, None, [])
        statistics = selector.compute_statistics(as_sparse_labels(labels, self.shape))
        is_selected = np.isin(
            selector.stack.numbers, self.select_training_bands(labels).band_numbers
        )
        return Counter(
            {
                i: n
                for i, n in (
                    statistics.count_usable_pixels(is_selected) if statistics else {}
                ).items()
                if i
            }
        )


@dataclass(frozen=True)
class _BandSelector:
    """The candidate bands of a scene, and the statistics that determine which are usable."""

    stack: Stack
    sample_statistics: BandStatistics | None
    notes: list[str]
    statistics_cache: dict[int, BandStatistics | None] = field(default_factory=dict)

    def compute_statistics(self, labels: SparseLabels) -> BandStatistics | None:
        """Return the merged statistics of the sample and the labelled pixels, with caching."""
        key = zlib.crc32(np.stack([labels.rows, labels.cols, labels.ids], dtype=np.int64).data)
        if key not in self.statistics_cache:
            chunk_statistics = [
                *filter(None, [self.sample_statistics]),
                *compute_label_statistics(self.stack, labels),
            ]
            self.statistics_cache[key] = (
                chunk_statistics[0].merge_statistics(chunk_statistics[1:])
                if chunk_statistics
                else None
            )
        return self.statistics_cache[key]

    def select_usable_bands(self, statistics: BandStatistics | None) -> Scene:
        """Return the scene without the bands that `statistics` shows to be unusable."""
        numbers, notes = np.array(self.stack.numbers), list(self.notes)
        is_selected = np.ones(len(numbers), bool)
        for reason, is_unusable in (statistics.find_unusable_bands() if statistics else {}).items():
            notes.append(
                band_checks.format_dropped_note(self.stack, numbers[is_unusable].tolist(), reason)
            )
            is_selected &= ~is_unusable
        return Scene(self.stack.select_bands(numbers[is_selected].tolist()), notes, self)


def create_scene(stack: Stack, notes: list[str]) -> Scene:
    """Return the scene of the usable bands among those that `stack` selects."""
    candidates, flag_notes = band_checks.drop_flagged_bands(stack)
    statistics = compute_sample_statistics(candidates)
    band_checks.check_calibrated_values(candidates, statistics)
    notes = [*stack.notes.values(), *notes, *flag_notes]
    notes += band_checks.make_zero_notes(candidates, statistics)
    return _BandSelector(candidates, statistics, notes).select_usable_bands(statistics)
