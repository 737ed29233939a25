"""The rules that decide which bands are usable, in one scene and across several."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from hypermargin.core.windows import WindowSource

MAX_NODATA_FRACTION = 0.1
"""The maximum fraction of otherwise valid pixels at which a usable band may be nodata."""


@runtime_checkable
class BandSelectingSource[Record](WindowSource, Protocol):
    """A window source that selects its own bands, as a scene from files does.

    A `Record` identifies the selected bands, so that a model can request them of other scenes.
    """

    @property
    def band_record(self) -> Record:
        """The record of the bands that `read` returns."""

    def select_training_bands(self, labels: Any, record: Record | None = None) -> Self:
        """Return this source with the bands that are usable given `labels`, and in `record`."""

    def match_bands(self, record: Record) -> Self:
        """Return this source with exactly the bands of `record`, or raise `InputError`."""


def select_common_bands[Source: BandSelectingSource[Any]](
    sources: Sequence[Source], label_maps: Sequence[Any]
) -> list[Source]:
    """Restrict each source to the bands that are usable in all, in the order of the first."""
    selected: list[Source] = []
    for source, labels in zip(sources, label_maps, strict=True):
        selected.append(
            source.select_training_bands(labels, selected[-1].band_record if selected else None)
        )
    record = selected[-1].band_record
    pairs = zip(selected[:-1], label_maps, strict=False)
    return [
        *(source.select_training_bands(labels, record) for source, labels in pairs),
        selected[-1],
    ]


def find_empty_bands(band_has_data: np.ndarray) -> np.ndarray:
    """Return the mask of bands without data. A sample with no data at all marks no band."""
    return ~band_has_data & band_has_data.any()


class BandStatistics(NamedTuple):
    """Each band's minimum and maximum, and pixel counts by class and pattern of valid bands.

    Sampled pixels count as class 0. A pattern is a mask over the bands, packed to one bit per band.
    `n_zero_pixels` is the number of pixels that are 0 in every band.
    """

    low: np.ndarray
    high: np.ndarray
    patterns: Counter[tuple[int, bytes]]
    n_zero_pixels: int = 0

    @classmethod
    def from_spectra(cls, spectra: np.ndarray, classes: np.ndarray) -> BandStatistics:
        valid = ~np.isnan(spectra)
        rows = np.column_stack(
            [classes.astype("<i8")[:, None].view(np.uint8), np.packbits(valid, axis=1)]
        )
        unique_rows, counts = np.unique(
            np.ascontiguousarray(rows).view(f"V{rows.shape[1]}"), return_counts=True
        )
        keys = (
            (int.from_bytes(row[:8], "little", signed=True), row[8:])
            for row in unique_rows.tolist()
        )
        patterns = Counter(dict(zip(keys, counts.tolist(), strict=True)))
        n_zero_pixels = int((~spectra[spectra[:, 0] == 0].any(axis=1)).sum())
        return cls(np.fmin.reduce(spectra), np.fmax.reduce(spectra), patterns, n_zero_pixels)

    @property
    def empty_bands(self) -> np.ndarray:
        return find_empty_bands(~np.isnan(self.low))

    @property
    def constant_bands(self) -> np.ndarray:
        return self.low == self.high

    def merge_statistics(self, others: Iterable[BandStatistics]) -> BandStatistics:
        low, high, patterns, n_zero_pixels = (
            self.low,
            self.high,
            self.patterns.copy(),
            self.n_zero_pixels,
        )
        for other in others:
            low, high = np.fmin(low, other.low), np.fmax(high, other.high)
            patterns.update(other.patterns)
            n_zero_pixels += other.n_zero_pixels
        return BandStatistics(low, high, patterns, n_zero_pixels)

    def unpack_patterns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the class, the mask of valid bands and the pixel count of each pattern."""
        packed = np.frombuffer(b"".join(bits for _, bits in self.patterns), np.uint8)
        valid = np.unpackbits(packed.reshape(len(self.patterns), -1), axis=1, count=len(self.low))
        classes = np.array([class_id for class_id, _ in self.patterns])
        return classes, valid.astype(bool), np.array(list(self.patterns.values()))

    def count_usable_pixels(self, band_mask: np.ndarray) -> Counter[int]:
        """Count the pixels of each class that have data in every band of `band_mask`."""
        classes, valid, counts = self.unpack_patterns()
        is_complete = valid[:, band_mask].all(axis=1)
        usable: Counter[int] = Counter()
        for class_id, count in zip(
            classes[is_complete].tolist(), counts[is_complete].tolist(), strict=True
        ):
            usable[class_id] += count
        return usable

    def find_unusable_bands(self) -> dict[str, np.ndarray]:
        """Return masks of the bands to drop, by reason. A rule that would drop all is skipped."""
        band_mask = np.ones(len(self.low), bool)
        masks_by_reason = {}
        rules: dict[str, Callable[[np.ndarray], np.ndarray]] = {
            "no data": lambda _: self.empty_bands,
            "one value throughout": lambda _: self.constant_bands,
            f"nodata in over {MAX_NODATA_FRACTION:.0%} of the pixels": self.find_incomplete_bands,
            "nodata values that hide a whole class": self._find_class_masking_bands,
        }
        for reason, rule in rules.items():
            is_unusable = rule(band_mask) & band_mask
            if is_unusable.any() and (band_mask & ~is_unusable).any():
                masks_by_reason[reason] = is_unusable
                band_mask &= ~is_unusable
        return masks_by_reason

    def find_incomplete_bands(self, band_mask: np.ndarray) -> np.ndarray:
        """Return the mask of bands that are nodata in too many otherwise valid pixels."""
        classes, valid, counts = self.unpack_patterns()
        # Nodata is often common to bands, so "otherwise valid" means valid in half the bands.
        counts = counts * ((classes == 0) & (valid[:, band_mask].mean(axis=1) >= 0.5))
        return counts @ ~valid > MAX_NODATA_FRACTION * counts.sum()

    def _find_class_masking_bands(self, band_mask: np.ndarray) -> np.ndarray:
        """Return the mask of bands whose nodata would exclude every pixel of a class."""
        classes, valid, counts = self.unpack_patterns()
        is_masking = np.zeros_like(band_mask)
        for class_id in np.unique(classes[classes != 0]):
            valid_fraction = valid[:, band_mask & ~is_masking].mean(axis=1)
            rows = np.flatnonzero((classes == class_id) & (valid_fraction >= 0.5))
            if len(rows) and valid_fraction[rows].max() < 1:
                is_masking |= ~valid[rows[counts[rows].argmax()]]
        return is_masking
