"""Statistics of a map, accumulated tile by tile in bounded memory."""

import numpy as np

from hypermargin.core.windows import Window

PREVIEW_SIZE = 1000


def get_preview_step(shape: tuple[int, ...]) -> int:
    """Return the stride of the preview of a map whose (rows, cols) start `shape`."""
    return -(-max(shape[:2]) // PREVIEW_SIZE)


def make_preview(shape: tuple[int, ...], positions: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return a preview of `ids` at the (row, col) `positions`, which shows even a single pixel."""
    step = get_preview_step(shape)
    preview = np.zeros([-(-side // step) for side in shape[:2]], ids.dtype)
    preview[tuple((positions // step).T)] = ids
    return preview


class MapStatistics:
    """A map's class sizes, confidence, unknown ground, preview and probed predictions.

    Parameters
    ----------
    shape : tuple of (int, int)
        The map's (rows, cols).
    classes : ndarray of shape (n_classes,)
        The class ids, in ascending order.
    min_confidence : float, default=0
        Pixels of lower confidence are unclassified.
    probes : ndarray of shape (n_probes, 2), optional
        The (row, col) positions at which predictions are recorded.
    min_area_pixels : int, optional
        The minimum mapping unit that was applied to the tiles, in pixels.
    reject_unknown : bool, default=False
        Whether unknown ground, where novelty is above 1, is unclassified.

    Attributes
    ----------
    pixel_counts : ndarray of shape (n_classes,)
        The number of pixels of each class.
    areas : ndarray of shape (n_classes,) or None
        The area of each class in m²; None for a scene without georeferencing.
    unknown_counts, unknown_areas : ndarray of shape (n_classes,)
        The parts of `pixel_counts` and `areas` that lie on unknown ground.
    unknown_pixel_count, unknown_area : int and float
        The extent of all unknown ground, classified or not.
    valid_pixel_count : int
        The number of pixels with data, classified or not.
    step : int
        The stride of the preview, in pixels.
    preview_classes, preview_confidence, preview_novelty : 2-D ndarray
        Every `step`-th row and column of the map.
    probed_classes, probed_confidence, probed_novelty : ndarray of shape (n_probes,)
        The prediction at each probe, even if it is unclassified. The class is 0 at nodata.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        classes: np.ndarray,
        min_confidence: float = 0,
        probes: np.ndarray | None = None,
        min_area_pixels: int | None = None,
        reject_unknown: bool = False,
    ) -> None:
        self.shape, self.classes, self.min_confidence = shape, classes, min_confidence
        self.min_area_pixels, self.reject_unknown = min_area_pixels, reject_unknown
        self.pixel_counts = np.zeros(len(classes), dtype=np.int64)
        self.areas: np.ndarray | None = None
        self.unknown_counts = np.zeros(len(classes), dtype=np.int64)
        self.unknown_areas = np.zeros(len(classes))
        self.valid_pixel_count = self.unknown_pixel_count = 0
        self.unknown_area = 0.0
        self._confidence_sums = np.zeros((len(classes), 2))  # on known and on unknown ground
        self.step = get_preview_step(shape)
        preview_shape = tuple(-(-side // self.step) for side in shape)
        self.preview_classes = np.zeros(preview_shape, dtype=classes.dtype)
        self.preview_confidence = np.full(preview_shape, np.nan, dtype=np.float32)
        self.preview_novelty = self.preview_confidence.copy()
        self._probes = np.empty((0, 2), dtype=int) if probes is None else probes
        self.probed_classes = np.zeros(len(self._probes), dtype=classes.dtype)
        self.probed_confidence = np.zeros(len(self._probes), dtype=np.float32)
        self.probed_novelty = self.probed_confidence.copy()

    @property
    def unclassified_count(self) -> int:
        """The number of pixels with data that `min_confidence` or `reject_unknown` omits."""
        return self.valid_pixel_count - int(self.pixel_counts.sum())

    @property
    def class_fractions(self) -> np.ndarray:
        """Each class's fraction of the pixels with data."""
        return self.pixel_counts / max(self.valid_pixel_count, 1)

    @property
    def mean_confidence(self) -> np.ndarray:
        """The mean confidence of each class's pixels; NaN for a class with none."""
        counts = self.pixel_counts
        return self._confidence_sums.sum(axis=1) / np.where(counts, counts, np.nan)

    @property
    def known_confidence(self) -> np.ndarray:
        """The same mean over known ground alone."""
        counts = self.pixel_counts - self.unknown_counts
        return self._confidence_sums[:, 0] / np.where(counts, counts, np.nan)

    @property
    def probed_map_classes(self) -> np.ndarray:
        """`probed_classes` as in the map, with 0 at unclassified pixels."""
        is_classified = self.is_classified(self.probed_confidence, self.probed_novelty)
        return np.where(is_classified, self.probed_classes, 0)

    def is_classified(self, confidence: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """Return the mask of the pixels that `min_confidence` and `reject_unknown` keep."""
        return (confidence >= self.min_confidence) & ~(self.reject_unknown & (novelty > 1))

    def add_tile(
        self,
        window: Window,
        classes: np.ndarray,
        confidence: np.ndarray,
        areas: np.ndarray | None,
        novelty: np.ndarray | None = None,
    ) -> np.ndarray:
        """Add one tile to the statistics.

        Parameters
        ----------
        window : Window
            The tile's position in the map.
        classes, confidence : ndarray of shape (tile_rows, tile_cols)
            The predicted class ids, with 0 for nodata, and their confidence.
        areas : ndarray of shape (tile_rows, tile_cols) or None
            Each pixel's area in m².
        novelty : ndarray of shape (tile_rows, tile_cols), default=None
            Each pixel's novelty score. None means 0.

        Returns
        -------
        ndarray of shape (tile_rows, tile_cols)
            `classes`, with 0 at the unclassified pixels.
        """
        novelty = np.zeros_like(confidence) if novelty is None else novelty
        self._record_probes(window, classes, confidence, novelty)
        is_unknown = novelty > 1
        self.valid_pixel_count += int(np.count_nonzero(classes))
        self.unknown_pixel_count += int(np.count_nonzero(is_unknown))
        is_classified = (classes != 0) & self.is_classified(confidence, novelty)
        bins = 2 * np.searchsorted(self.classes, classes[is_classified]) + is_unknown[is_classified]

        def sum_bins(weights: np.ndarray | None) -> np.ndarray:
            return np.bincount(bins, weights, 2 * len(self.classes)).reshape(-1, 2)

        counts = sum_bins(None)
        self.pixel_counts += counts.sum(axis=1)
        self.unknown_counts += counts[:, 1]
        self._confidence_sums += sum_bins(confidence[is_classified])
        if areas is not None:
            class_areas = sum_bins(areas[is_classified])
            self.areas = (0 if self.areas is None else self.areas) + class_areas.sum(axis=1)
            self.unknown_areas += class_areas[:, 1]
            self.unknown_area += float(areas[is_unknown].sum())
        thresholded = np.where(is_classified, classes, 0)
        tile_slices, preview_slices = window.subsample(self.step)
        self.preview_classes[preview_slices] = thresholded[tile_slices]
        self.preview_confidence[preview_slices] = confidence[tile_slices]
        self.preview_novelty[preview_slices] = novelty[tile_slices]
        return thresholded

    def _record_probes(self, window: Window, *layers: np.ndarray) -> None:
        offsets = self._probes - (window.top, window.left)
        is_inside = ((offsets >= 0) & (offsets < window.shape)).all(axis=1)
        outputs = self.probed_classes, self.probed_confidence, self.probed_novelty
        for out, layer in zip(outputs, layers, strict=True):
            out[is_inside] = layer[tuple(offsets[is_inside].T)]
