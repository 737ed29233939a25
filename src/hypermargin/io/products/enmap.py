"""EnMAP Level-2A products, in DLR's GeoTIFF, JPEG 2000 and ENVI deliveries."""

import re
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.io.drivers.raster import Band
from hypermargin.io.masks import RasterMask, ValueRule
from hypermargin.io.products.product import Product, ProductFiles, find_bands_in_ranges

ANCHOR_PATTERN = r"ENMAP[^/]*L2A[^/]*-METADATA\.XML"

_IMAGE_SUFFIX = r"(_COG)?\.((geo)?tiff?|jp2|jpeg2000|bsq|bil|bip)"
_NODATA = -32768
# The metadata flags no bands. Those within the water-vapour windows are empty or noise.
_WATER_VAPOUR_NM = [(1340, 1445), (1790, 1955)]
_IS_CLEAR = ValueRule(((0, 0),))
_QUALITY_RULES = {
    "CLOUD": _IS_CLEAR,
    "CLOUDSHADOW": _IS_CLEAR,
    "CIRRUS": _IS_CLEAR,
    "CLASSES": ValueRule(((3, 3),), is_inverted=True),  # 3 is the background
}


def open_product(files: ProductFiles) -> Product:
    metadata = files.read_xml(files.anchor)
    prefix = re.escape(files.anchor_name[: -len("METADATA.XML")])
    if not (image_name := files.find_name(f"{prefix}SPECTRAL_IMAGE{_IMAGE_SUFFIX}")):
        raise InputError(
            f"{files.name} has no SPECTRAL_IMAGE beside it. Download the whole product."
        )
    layers = {
        layer: files.find_name(f"{prefix}QL_QUALITY_{layer}{_IMAGE_SUFFIX}")
        for layer in _QUALITY_RULES
    }
    images = files.open_images([image_name, *filter(None, layers.values())])
    image, entries = images[image_name], metadata.findall(".//bandCharacterisation/bandID")
    if len(entries) != len(image.bands):
        raise ValueError(f"it describes {len(entries)} bands, but the image has {len(image.bands)}")
    wavelengths = np.array([_get_number(entry, "wavelengthCenterOfBand") for entry in entries])
    is_bad = find_bands_in_ranges(wavelengths, _WATER_VAPOUR_NM)
    bands = tuple(
        Band(
            _NODATA,
            _get_number(entry, "GainOfBand"),
            _get_number(entry, "OffsetOfBand"),
            float(wavelengths[index]),
            bool(is_bad[index]),
            name=f"B{index + 1}",
        )
        for index, entry in enumerate(entries)
    )
    # 0 is also a valid reflectance, so the background value counts only if all bands have it.
    background = float(metadata.findtext(".//specific/backgroundValue") or _NODATA)
    missing = [f"QL_QUALITY_{layer}" for layer in ("CLOUD", "CLOUDSHADOW") if not layers[layer]]
    return Product(
        "EnMAP L2A",
        [replace(image, bands=bands, wavelength_error=None, fill_value=background)],
        [RasterMask(images[name], _QUALITY_RULES[layer]) for layer, name in layers.items() if name],
        "clouds, cirrus and cloud shadows",
        next(iter(missing), None),
    )


def _get_number(entry: Element, tag: str) -> float:
    if not (text := entry.findtext(tag)):
        raise ValueError(f"band {entry.get('number')} has no {tag}")
    return float(text)
