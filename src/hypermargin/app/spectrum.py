"""The chart of the spectrum under the cursor, over each class's mean spectrum."""

import math
from typing import Any

import numpy as np
from nicegui import run, ui

from hypermargin.app.layout import add_heading
from hypermargin.report.page import TEXT_COLOUR
from hypermargin.workflows.labelling.scene_pyramid import ScenePyramid

_HOVER_SECONDS = 0.08
_MAX_MARKED_BANDS = 16


class SpectrumChart:
    def __init__(self, pyramid: ScenePyramid) -> None:
        self._pyramid, scene = pyramid, pyramid.scene
        has_wavelengths = scene.wavelengths is not None
        self._x = np.asarray(scene.wavelengths if has_wavelengths else scene.band_numbers, float)
        self._class_series: list[dict[str, Any]] = []
        self._pixel_series = self._make_series(None, TEXT_COLOUR, 2)
        self._position: tuple[int, int] | None = None
        add_heading("Spectrum")
        self._caption = ui.label("Point at the image.").classes("muted spectrum-caption")
        x_axis: dict[str, Any] = {
            "name": "nm" if has_wavelengths else "band",
            "nameGap": 4,
            "splitNumber": 4,
        }
        x_axis |= {"min": math.floor(self._x.min()), "max": math.ceil(self._x.max())}
        x_axis |= {
            "minInterval": 1,
            "splitLine": {"show": False},
            "axisLabel": {"hideOverlap": True},
        }
        self._chart = ui.echart(
            {
                "animation": False,
                "grid": {"left": 4, "right": 34, "top": 8, "bottom": 24},
                "xAxis": x_axis,
                "yAxis": {"scale": True, "splitNumber": 3},
                "series": [],
            }
        ).classes("spectrum")
        ui.on("hover", lambda e: self.show_pixel(e.args[1], e.args[0]), throttle=_HOVER_SECONDS)

    def set_classes(self, spectra: list[tuple[np.ndarray, str]]) -> None:
        """Draw each (spectrum, colour) of `spectra`."""
        self._class_series = [self._make_series(*item, 1.2) for item in spectra]
        self._update_chart()

    async def show_pixel(self, row: float, col: float) -> None:
        position, shape = (math.floor(row), math.floor(col)), self._pyramid.scene.shape
        if position == self._position or not (0 <= row < shape[0] and 0 <= col < shape[1]):
            return
        self._position = position
        spectrum = await run.io_bound(self._pyramid.read_spectrum, *position)
        if spectrum is not None and position == self._position:
            suffix = "" if np.isfinite(spectrum).any() else ": no data"
            self._caption.text = "Row {:,}, column {:,}".format(*position) + suffix
            self._pixel_series = self._make_series(spectrum, TEXT_COLOUR, 2)
            self._update_chart()

    def _make_series(self, values: np.ndarray | None, colour: str, width: float) -> dict[str, Any]:
        pairs = (
            [] if values is None else sorted(zip(self._x.tolist(), values.tolist(), strict=True))
        )
        data = [[x, y if math.isfinite(y) else None] for x, y in pairs]
        style = {"color": colour, "width": width}
        markers = {"showSymbol": len(data) <= _MAX_MARKED_BANDS, "itemStyle": {"color": colour}}
        return {"type": "line", "data": data, "silent": True, "lineStyle": style, **markers}

    def _update_chart(self) -> None:
        self._chart.options["series"] = [*self._class_series, self._pixel_series]
        self._chart.update()
