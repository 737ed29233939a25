"""The minimum mapping unit: parsing of `min_area`, and its conversion to pixels."""

import math
import re
from dataclasses import dataclass
from numbers import Real

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.windows import Window
from hypermargin.io.raster.scenes import Scene

MAX_PIXEL_COUNT = 250_000  # well below the size of a block of the sieve
_UNIT_AREAS = {"m2": 1.0, "ha": 1e4, "km2": 1e6}  # in m²


@dataclass(frozen=True)
class MinArea:
    """A minimum area of `size` pixels, or m² if `is_metric`. `option` is its text in messages."""

    size: float
    is_metric: bool
    option: str

    @classmethod
    def parse(cls, value: object) -> MinArea:
        """Parse a number of pixels, or text such as "9", "0.5ha", "900m2" or "1km2"."""
        option = format_option("min_area", value)
        text = str(value).lower().replace("²", "2") if isinstance(value, str | Real) else ""
        match = re.fullmatch(r"\s*(\d{1,15}\.?\d*|\.\d+)\s*(?:(m2|ha|km2)|px|pixels?)?\s*", text)
        number, unit = (float(match[1]), match[2]) if match else (0.0, None)
        if number <= 0 or not (unit or number.is_integer()):
            raise InputError(
                f"{option} is invalid. Give a positive whole number of pixels, such as 9, "
                "or an area in m2, ha or km2, such as 0.5ha."
            )
        return cls(number * _UNIT_AREAS[unit] if unit else number, bool(unit), option)

    def count_pixels(self, scene: Scene) -> int:
        """Return the number of pixels of the smallest region that a map of `scene` keeps."""
        pixel_area = self._get_pixel_area(scene) if self.is_metric else 1.0
        # Without rounding, 0.07 ha would be slightly more than 7 pixels of 100 m².
        pixel_count = max(1, math.ceil(round(self.size / pixel_area, 6)))
        max_count = min(MAX_PIXEL_COUNT, scene.shape[0] * scene.shape[1] - 1)
        if pixel_count > max_count:
            raise InputError(
                f"{self.option} is {pixel_count:,} pixels, but the maximum for {scene.name} is "
                f"{max_count:,}. Give a smaller area."
            )
        return pixel_count

    def _get_pixel_area(self, scene: Scene) -> float:
        """Return the area in m² of the scene's central pixel."""
        grid, row, col = scene.grid, scene.shape[0] // 2, scene.shape[1] // 2
        areas = grid.compute_pixel_areas(Window(row, col, row + 1, col + 1))
        if areas is None or not (grid.crs and grid.crs.is_projected):
            raise InputError(
                f"{self.option} needs a projected CRS, which {scene.name} lacks "
                f"({grid.format_summary()}). Give a number of pixels instead."
            )
        return float(areas[0, 0])
