"""The description of a sensor product, and access to its files."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.io.archives import FileTree
from hypermargin.io.drivers.detection import open_rasters
from hypermargin.io.drivers.gdal import open_gdal
from hypermargin.io.drivers.raster import Band, Raster
from hypermargin.io.masks import Mask
from hypermargin.io.paths import wrap_read_errors

_SELF_CONTAINED_PATTERN = re.compile(r".*\.((geo)?tiff?|jp2|jpeg2000)", re.IGNORECASE)


@dataclass(frozen=True)
class Product:
    """A product's reflectance rasters, and the masks from its quality layers.

    `masked_content` says what `masks` exclude. `missing_layer` names a quality layer that the
    product should have but lacks.
    """

    sensor: str
    rasters: list[Raster]
    masks: Sequence[Mask] = ()
    masked_content: str = ""
    missing_layer: str | None = None
    notes: Sequence[str] = ()


class ProductFiles:
    """The files of `tree` that belong to the product whose main file is `anchor`."""

    def __init__(self, tree: FileTree, anchor: str) -> None:
        self.tree, self.anchor = tree, anchor
        self.name, self._used_names = tree.format_name(anchor), [anchor]
        self.directory, self.anchor_name = posixpath.split(anchor)

    def find_name(self, pattern: str) -> str | None:
        """Return the first file whose path from the anchor's directory matches `pattern`."""
        prefix = re.escape(f"{self.directory}/") if self.directory else ""
        names = self.tree.find_names(f"{prefix}(?:{pattern})")[:1]
        self._used_names += names
        return next(iter(names), None)

    def list_source_files(self) -> list[Path]:
        """Return the files on disk that hold the anchor and the files that were found."""
        return list(dict.fromkeys(map(self.tree.get_source_file, self._used_names)))

    def read_xml(self, name: str) -> ElementTree.Element:
        with wrap_read_errors(self.tree.format_name(name), "XML"):
            return ElementTree.fromstring(self.tree.read_metadata(name))

    def get_local_path(self, name: str) -> Path:
        return self.tree.get_local_paths([name])[0].absolute()

    def open_images(self, names: Sequence[str]) -> dict[str, Raster]:
        """Open image files by name, in place unless an archive compresses them."""
        addresses = {
            name: address
            for name in names
            if _SELF_CONTAINED_PATTERN.fullmatch(name)
            and (address := self.tree.get_gdal_address(name))
        }
        local_names = [name for name in names if name not in addresses]
        headers = [
            header
            for name in local_names
            for header in self.tree.find_names(re.escape(posixpath.splitext(name)[0]) + r"\.hdr")
        ]
        paths = self.tree.get_local_paths(local_names + headers) if local_names else []
        local_paths, rasters = dict(zip(local_names, paths, strict=False)), {}
        for name in names:
            display_name = self.tree.format_name(name)
            with wrap_read_errors(display_name, "an image"):
                if name in addresses:
                    raster = open_gdal(self.tree.path.absolute(), display_name, addresses[name])
                else:
                    raster = _open_local_image(local_paths[name], display_name)
            rasters[name] = raster
        return rasters


def _open_local_image(path: Path, display_name: str) -> Raster:
    try:
        return replace(open_rasters(path)[0], name=display_name)
    except InputError as error:
        raise InputError(str(error).replace(str(path), display_name)) from error


def describe_band(raster: Raster, fill_values: tuple[float, ...], **metadata: Any) -> Raster:
    """Return a one-band raster with the product's `metadata`, which are fields of `Band`."""
    if len(raster.bands) != 1:
        raise InputError(f"{raster.name} has {len(raster.bands)} bands, but should have one.")
    nodata = raster.bands[0].nodata
    band = Band(fill_values[0], missing_values=(*fill_values[1:], *filter(None, [nodata])))
    return replace(raster, bands=(band._replace(**metadata),), wavelength_error=None)


def find_bands_in_ranges(wavelengths: np.ndarray, ranges: Any) -> np.ndarray:
    """Return the mask of `wavelengths` that lie in any of the ``(low, high)`` `ranges`."""
    low, high = np.reshape(ranges, (-1, 2)).T[:, :, None]
    return ((wavelengths >= low) & (wavelengths <= high)).any(axis=0)


def make_missing_bands_notes(name: str, missing: list[str], present_count: int) -> list[str]:
    """Return a note on band files that are absent, or raise `InputError` if all are."""
    if not present_count:
        raise InputError(
            f"{name} lists image files, but none is there. Download the whole product."
        )
    return [f"The files of {', '.join(missing)} are missing beside {name}."] if missing else []
