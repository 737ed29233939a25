"""Training data of scene classifiers: windows around the labels, and a sample of the scenes."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from hypermargin.core.bands import BandSelectingSource, select_common_bands
from hypermargin.core.conversion import convert_labels
from hypermargin.core.errors import InputError, MissingClassWarning
from hypermargin.core.labels import SparseLabels, as_sparse_labels
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.sampling import SAMPLE_PIXELS
from hypermargin.core.windows import Window, WindowSource, as_source
from hypermargin.spatial.blocks import has_data, read_block, read_sample
from hypermargin.spatial.covers import cover_points

_MAX_PATCH_PIXELS = 150_000
_MAX_PATCH_VALUES = 2**25


@runtime_checkable
class LabelsWithLegend(Protocol):
    """Labels that carry class names, such as labels read from files."""

    @property
    def legend(self) -> object:
        """The class names and colours, which a model stores as an opaque value."""


class Patch(NamedTuple):
    """A window of a scene around a subset of the labelled pixels.

    Attributes
    ----------
    block : ndarray of shape (height, width, n_features)
        float32 pixels, with NaN for nodata. The halo is clipped only at the scene's border.
    rows, cols : ndarray of shape (n_assigned,)
        The coordinates in `block` of the labelled pixels assigned to this patch.
    index : ndarray of shape (n_assigned,)
        The indices of those pixels in the training set.
    index_map : ndarray of shape (height, width)
        The training set index of every pixel of `block`, or −1 if it is unlabelled.
    """

    block: np.ndarray
    rows: np.ndarray
    cols: np.ndarray
    index: np.ndarray  # type: ignore[assignment]
    index_map: np.ndarray


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The labelled pixels with data in one or more scenes, ordered by scene, row and column.

    Attributes
    ----------
    sources : list of WindowSource
        The scenes.
    bands : ndarray of shape (n_features,)
        The indices of the bands that contain data. Spectra and blocks have only these bands.
    classes : ndarray of shape (n_classes,)
        The sorted class ids.
    codes : ndarray of shape (n_samples,)
        Each pixel's index in `classes`.
    positions : ndarray of shape (n_samples, 3)
        Each pixel's scene index, row and column.
    weights : ndarray of shape (n_samples,)
        The sample weights.
    spectra : ndarray of shape (n_samples, n_features)
        Each pixel's float32 spectrum.
    band_record : BandRecord or None
        For scenes read from files, the file bands that `sources` contain.
    legend : Legend or None
        For labels read from files, the class names and colours.
    cache : dict or None
        If refits will follow, a store for results that no class informs. Reweighted copies
        share it.
    needs_statistics : bool
        Whether the fit computes ``novelty_``, ``reference_`` and ``training_pixels_``. Members of
        another model, and most refits, do not need them.
    """

    sources: list[WindowSource]
    bands: np.ndarray
    classes: np.ndarray
    codes: np.ndarray
    positions: np.ndarray
    weights: np.ndarray
    spectra: np.ndarray
    _sample: list[np.ndarray]
    band_record: Any = None
    legend: Any = None
    cache: dict[Any, Any] | None = None
    needs_statistics: bool = True

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """The ``(rows, cols, bands)`` shape of each scene."""
        return [source.shape for source in self.sources]

    @property
    def keys(self) -> np.ndarray:
        """An ascending integer for each pixel, which depends on its position alone."""
        return self.list_neighbour_keys(0)[:, 0, 0]

    def list_neighbour_keys(self, halo: int) -> np.ndarray:
        """Return the keys of the positions around each pixel.

        Parameters
        ----------
        halo : int
            The maximum row or column distance.

        Returns
        -------
        keys : ndarray of shape (n_samples, 2 * halo + 1, 2 * halo + 1)
            They are meaningful only within the scene.
        """
        height, width, _ = np.max(self.shapes, axis=0)
        offsets = np.arange(-halo, halo + 1)
        keys = self.positions @ (height * width, width, 1)
        return keys[:, None, None] + width * offsets[:, None] + offsets

    def sample(self) -> list[np.ndarray]:
        """Return small blocks spaced evenly over the scenes.

        Returns
        -------
        blocks : list of ndarray of shape (height, width, n_features)
            Each block contains some data. A small scene is a single block.
        """
        return self._sample

    def patches(self, halo: int) -> Iterator[Patch]:
        """Iterate over windows of bounded size that cover the labelled pixels.

        Parameters
        ----------
        halo : int
            The number of rows and columns to include around each labelled pixel.

        Yields
        ------
        patch : Patch
            Each labelled pixel is assigned to exactly one patch.
        """
        for scene, window, index in _iter_label_windows(self.sources, self.positions, halo):
            rows, cols = (self.positions[index, 1:] - (window.top, window.left)).T
            block = read_block(self.sources[scene], window, self.bands)
            yield Patch(block, rows, cols, index, self._build_index_map(scene, window))

    def reweight_pixels(self, weights: np.ndarray) -> TrainingSet:
        """Return a copy with new sample weights.

        Parameters
        ----------
        weights : ndarray of shape (n_samples,)
            Pixels with weight 0 are dropped, as is any class with no remaining pixels.

        Returns
        -------
        training : TrainingSet
            The reweighted pixels of the same scenes.
        """
        selected = np.flatnonzero(weights)
        remaining_codes, codes = np.unique(self.codes[selected], return_inverse=True)
        return replace(
            self,
            classes=self.classes[remaining_codes],
            codes=codes,
            positions=self.positions[selected],
            weights=np.asarray(weights, dtype=float)[selected],
            spectra=self.spectra[selected],
        )

    def select_bands(self, indices: np.ndarray) -> TrainingSet:
        """Return a copy with fewer bands, and no cache.

        Parameters
        ----------
        indices : ndarray of shape (n_selected,)
            Ascending indices into `bands`.

        Returns
        -------
        training : TrainingSet
            The same pixels.
        """
        return replace(
            self,
            bands=self.bands[indices],
            spectra=self.spectra.take(indices, axis=1),
            _sample=[block.take(indices, axis=2) for block in self._sample],
            cache=None,
        )

    def _build_index_map(self, scene: int, window: Window) -> np.ndarray:
        """Return the training set index of each pixel of `window`, or −1 if it is unlabelled."""
        scenes, rows, cols = self.positions.T
        start, stop = np.searchsorted(scenes, [scene, scene + 1])
        row_bounds = start + np.searchsorted(rows[start:stop], [window.top, window.bottom])
        in_rows = np.arange(*row_bounds)
        in_window = in_rows[(cols[in_rows] >= window.left) & (cols[in_rows] < window.right)]
        index_map = np.full(window.shape, -1, dtype=np.int32)
        index_map[rows[in_window] - window.top, cols[in_window] - window.left] = in_window
        return index_map


def read_training(cube: Any, labels: Any, progress: Progress = ignore_progress) -> TrainingSet:
    """Validate a scene and its labels, or lists of both, and read the labelled spectra."""
    sources, label_maps, legend = _pair_sources_with_labels(cube, labels)
    sources, band_record = _restrict_to_common_bands(sources, label_maps)
    ids = np.concatenate([label_map.ids for label_map in label_maps], dtype=np.int64)
    if not len(ids):
        raise InputError("No pixel is labelled. Label some pixels of at least two classes.")
    positions = np.concatenate(
        [
            np.c_[np.full(len(label_map.ids), scene), label_map.positions]
            for scene, label_map in enumerate(label_maps)
        ]
    )
    sample, bands = read_sample(sources, SAMPLE_PIXELS)
    spectra = read_spectra(sources, bands, positions, progress)
    valid_mask = has_data(spectra)
    classes, codes = np.unique(ids[valid_mask], return_inverse=True)
    _check_classes(classes, np.unique(ids))
    positions = positions[valid_mask]
    # A regular grid of sample windows can miss a narrow swath of data.
    if sum(has_data(block).sum() for block in sample) < 1024 and not _is_fully_sampled(sources):
        sample += _sample_near_labels(sources, bands, positions)
    weights, spectra = np.ones(len(codes)), spectra[valid_mask]
    return TrainingSet(
        sources, bands, classes, codes, positions, weights, spectra, sample, band_record, legend
    )


def _pair_sources_with_labels(
    cube: Any, labels: Any
) -> tuple[list[WindowSource], list[SparseLabels], Any]:
    """Return the sources, their labels, and the legend of the last labels if they have one."""
    is_sequence = isinstance(cube, list | tuple)
    if is_sequence and not (isinstance(labels, list | tuple) and len(labels) == len(cube) > 0):
        raise InputError(
            f"There are {len(cube)} scenes. Give a list with one array of labels for each."
        )
    sources = [as_source(scene) for scene in (cube if is_sequence else [cube])]
    label_maps, legend = [], None
    for source, label_map in zip(sources, labels if is_sequence else [labels], strict=True):
        label_map = convert_labels(label_map, source, legend)
        legend = label_map.legend if isinstance(label_map, LabelsWithLegend) else None
        label_maps.append(as_sparse_labels(label_map, source.shape))
    return sources, label_maps, legend


def _restrict_to_common_bands(
    sources: list[WindowSource], label_maps: list[SparseLabels]
) -> tuple[list[WindowSource], object]:
    """Return the sources restricted to their common bands, and the record of those bands.

    Scenes from files drop any band that is nodata for a whole class or absent from another scene.
    """
    band_record = None
    selecting_sources = [source for source in sources if isinstance(source, BandSelectingSource)]
    if len(selecting_sources) == len(sources):
        selecting_sources = select_common_bands(selecting_sources, label_maps)
        sources, band_record = list(selecting_sources), selecting_sources[0].band_record
    band_counts = [source.shape[2] for source in sources]
    if len(set(band_counts)) > 1:
        raise InputError(f"The scenes have {band_counts} bands. Give scenes with the same bands.")
    return sources, band_record


def _check_classes(classes: np.ndarray, labelled_classes: np.ndarray) -> None:
    missing_classes = ", ".join(map(str, np.setdiff1d(labelled_classes, classes)))
    if not len(classes):
        raise InputError("Every labelled pixel lies on nodata. Check that labels and scene match.")
    if len(classes) == 1:
        detail = (
            f" (the pixels of class {missing_classes} lie on nodata)" if missing_classes else ""
        )
        raise InputError(
            f"The labels contain one class only, {classes[0]}{detail}. Label at least two classes."
        )
    if missing_classes:
        warnings.warn(
            f"Every pixel of class {missing_classes} lies on nodata, so the model lacks it. "
            "Label it elsewhere, or exclude the bands that are nodata there.",
            MissingClassWarning,
            stacklevel=4,
        )


def read_spectra(
    sources: list[WindowSource],
    bands: np.ndarray,
    positions: np.ndarray,
    progress: Progress = ignore_progress,
) -> np.ndarray:
    """Read the `bands` at the (scene, row, col) `positions`, which are in ascending order."""
    spectra = np.empty((len(positions), len(bands)), dtype=np.float32)
    windows = list(_iter_label_windows(sources, positions, halo=0))
    for done, (scene, window, index) in enumerate(windows, 1):
        block = read_block(sources[scene], window, bands)
        spectra[index] = block[positions[index, 1] - window.top, positions[index, 2] - window.left]
        progress("Reading labelled pixels", done, len(windows))
    return spectra


def _is_fully_sampled(sources: list[WindowSource]) -> bool:
    """Return whether every scene is small enough for the sample to include all of it."""
    return all(
        source.shape[0] * source.shape[1] <= SAMPLE_PIXELS // len(sources) for source in sources
    )


def _sample_near_labels(
    sources: list[WindowSource], bands: np.ndarray, positions: np.ndarray
) -> list[np.ndarray]:
    """Read small blocks around at most 32 of the labelled `positions`."""
    return [
        read_block(
            sources[scene],
            Window(row, col, row + 1, col + 1).expand(16, sources[scene].shape),
            bands,
        )
        for scene, row, col in positions[:: -(-len(positions) // 32)].tolist()
    ]


def _iter_label_windows(
    sources: list[WindowSource], positions: np.ndarray, halo: int
) -> Iterator[tuple[int, Window, np.ndarray]]:
    """Yield each window's scene index, the window, and the indices of its assigned pixels."""
    for scene, source in enumerate(sources):
        index = np.arange(*np.searchsorted(positions[:, 0], [scene, scene + 1]))
        max_area = max(
            min(_MAX_PATCH_PIXELS, _MAX_PATCH_VALUES // source.shape[2]), (4 * halo + 1) ** 2
        )
        for window, part in cover_points(positions[index, 1:], halo, source.shape, max_area):
            yield scene, window.expand(halo, source.shape), index[part]
