"""Images and plots of scenes, maps, class spectra and boosting rounds."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from PIL import Image

from hypermargin.report.page import (
    ACCENT_COLOUR,
    CONTRAST_COLOUR,
    create_figure,
    embed_figure,
    make_data_uri,
    truncate_text,
)

_MAX_MULTISPECTRAL_BANDS = 16  # such bands are widely and unevenly spaced
_CONFIDENCE_COLORMAP = mpl.colormaps["magma"]
CONFIDENCE_GRADIENT = ", ".join(
    to_hex(_CONFIDENCE_COLORMAP(fraction)) for fraction in np.linspace(0, 1, 9)
)


def paint_classes(classes: np.ndarray, ids: Sequence[int], colours: Sequence[str]) -> np.ndarray:
    """Return the class map as RGBA bytes, transparent where a pixel is not in `ids`."""
    image = np.zeros((*classes.shape, 4), dtype=np.uint8)
    for class_id, colour in zip(ids, to_rgba_array(colours), strict=True):
        image[classes == class_id] = np.round(255 * colour)
    return image


def paint_confidence(confidence: np.ndarray) -> np.ndarray:
    """Return values from 0 to 1 as RGBA bytes, transparent at NaN; 32 levels compress well."""
    return _CONFIDENCE_COLORMAP.resampled(32)(confidence, bytes=True)


def embed_image(image: np.ndarray, *, lossless: bool = True) -> str:
    """Return RGB or RGBA bytes as a WebP data URI. Use ``lossless=False`` only for photographs."""
    # A small image is magnified on the page, and so are its compression artefacts.
    lossless = lossless or image.size < 400_000
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "webp", lossless=lossless, quality=50 if lossless else 92)
    return make_data_uri(buffer.getvalue(), "webp")


def _break_line(positions: np.ndarray, *series: np.ndarray) -> list[np.ndarray]:
    """Insert NaN into `positions` and each of `series` where the positions jump or decrease."""
    steps = np.diff(positions)
    is_break = steps <= 0
    if len(positions) > _MAX_MULTISPECTRAL_BANDS:
        is_break |= steps > 3.5 * np.median(np.abs(steps))
    break_indices = np.flatnonzero(is_break) + 1
    return [np.insert(np.asarray(x, float), break_indices, np.nan) for x in (positions, *series)]


def draw_class_spectra(
    axes: Axes,
    spectra: np.ndarray,
    names: Sequence[str],
    colours: Sequence[Any],
    band_numbers: np.ndarray,
    wavelengths: np.ndarray | None = None,
    ranges: Sequence[np.ndarray] = (),
) -> None:
    """Draw each row of `spectra` as one class's line, with a legend.

    `wavelengths` are in nm. `ranges` has each class's lower and upper spectrum, to be shaded.
    """
    positions = np.asarray(band_numbers if wavelengths is None else wavelengths)
    marker = "o" if len(positions) <= _MAX_MULTISPECTRAL_BANDS else ""
    for spectrum, colour in zip(spectra, colours, strict=True):
        x, y = _break_line(positions, spectrum)
        axes.plot(x, y, color=colour, linewidth=1.3, marker=marker, markersize=3)
    for bounds, colour in zip(ranges, colours, strict=False):
        x, low, high = _break_line(positions, *bounds)
        axes.fill_between(x, low, high, color=colour, alpha=min(0.2, 1.2 / len(names)), lw=0)
    axes.set_xlabel("Band" if wavelengths is None else "Wavelength (nm)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
    if len(names) <= 36:
        legend_labels = [truncate_text(name, 30) for name in names]
        axes.legend(
            axes.lines[-len(names) :],
            legend_labels,
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            ncols=1 + len(names) // 19,
            fontsize=8,
        )


def plot_spectra(*spectra_and_bands: Any) -> str:
    """Return the plot of `draw_class_spectra` as a data URI."""
    with create_figure(9, 3.7) as figure:
        axes = figure.subplots()
        draw_class_spectra(axes, *spectra_and_bands)
        axes.set_ylabel("Value")
        return embed_figure(figure)


def plot_rounds(rounds: Sequence[dict[str, Any]]) -> str:
    """Return a plot of each round's learner, weight and error as a data URI."""
    round_numbers = np.arange(1, len(rounds) + 1)
    round_learners = [str(entry["learner"]) for entry in rounds]
    learners = list(dict.fromkeys(round_learners))
    weights = np.abs([entry["weight"] for entry in rounds], dtype=float)
    with create_figure(9, max(2.2, 0.9 + 0.22 * len(learners))) as figure:
        learner_axes, error_axes = figure.subplots(1, 2, sharex=True, width_ratios=[3, 2])
        marker_areas = 8 + 130 * weights / (weights.max() or 1)
        learner_axes.scatter(
            round_numbers,
            [learners.index(name) for name in round_learners],
            marker_areas,
            color=ACCENT_COLOUR,
        )
        learner_axes.set_yticks(range(len(learners)), learners)
        learner_axes.set(ylim=(len(learners) - 0.4, -0.6), title="Learner, sized by its weight")
        error_axes.plot(
            round_numbers,
            [entry["error"] for entry in rounds],
            "o-",
            color=CONTRAST_COLOUR,
            markersize=3,
        )
        error_axes.set(ylim=(0, 1.08 * error_axes.get_ylim()[1]), title="Error after each round")
        error_axes.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")
        for axes in learner_axes, error_axes:
            axes.set(xlabel="Round", xlim=(0.2 - len(rounds) / 80, 0.8 + len(rounds) * 1.01))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid(axis="y")
        return embed_figure(figure)


def save_panels(
    path: Any, panels: dict[str, np.ndarray], names: Sequence[str], colours: Sequence[str]
) -> None:
    """Save the images in `panels` side by side as a PNG, titled by key, above a class legend."""
    with create_figure(11, 3.8) as figure:
        for axes, (title, image) in zip(
            figure.subplots(1, len(panels)), panels.items(), strict=True
        ):
            axes.imshow(image, interpolation="nearest")
            axes.set_title(title)
            axes.set_axis_off()
        swatches = [Patch(color=colour) for colour in colours]
        figure.legend(swatches, names, loc="outside lower center", ncols=6, fontsize=8)
        figure.savefig(path, format="png")
