"""Landsat 1 to 9 products of Collections 1 and 2, at Level 1 and Level 2."""

import math
import re

from hypermargin.io.masks import BitRule, RasterMask
from hypermargin.io.products.product import (
    Product,
    ProductFiles,
    describe_band,
    make_missing_bands_notes,
)

ANCHOR_PATTERN = r"L[COTEM]0?\d[^/]*_MTL\.txt"

# The centres of the USGS's band designations in nm, for the reflective bands.
_WAVELENGTHS = {
    "OLI": {1: 443, 2: 482, 3: 562, 4: 655, 5: 865, 6: 1610, 7: 2200, 8: 590, 9: 1373},
    "ETM": {1: 485, 2: 560, 3: 660, 4: 835, 5: 1650, 7: 2220, 8: 710},
    "TM": {1: 485, 2: 560, 3: 660, 4: 830, 5: 1650, 7: 2215},
    "MSS": {1: 550, 2: 650, 3: 750, 4: 950},
}
_OPTIONAL_BANDS = (8, 9)  # panchromatic and cirrus
_QUALITY_RULES = {
    # Collection 2: fill, dilated cloud, cirrus, cloud and cloud shadow.
    "QA_PIXEL": BitRule((1, 1 << 1, 1 << 2, 1 << 3, 1 << 4)),
    # Collection 1 Level 2: fill, cloud shadow, cloud, and cirrus of high confidence.
    "pixel_qa": BitRule((1, 1 << 3, 1 << 5, 3 << 8)),
    # Collection 1 Level 1: fill, cloud, and cloud shadow and cirrus of high confidence.
    "BQA": BitRule((1, 1 << 4, 3 << 7, 3 << 11)),
}


def open_product(files: ProductFiles) -> Product:
    text = files.tree.read_metadata(files.anchor).decode("ascii", errors="replace")
    # A Level-2 file repeats keys with the Level-1 values further down, so the first one counts.
    fields = dict(reversed(re.findall(r'^\s*(\w+)\s*=\s*"?([^"\r\n]*)', text, re.MULTILINE)))
    prefix = re.escape(files.anchor_name[: -len("MTL.txt")])
    sensor = _get_field(fields, "SENSOR_ID").partition("_")[0]
    if sensor not in _WAVELENGTHS or "COLLECTION_NUMBER" not in fields:
        raise ValueError("it is not a Collection 1 or 2 product with reflective bands")
    # Landsat 1 to 3 number their MSS bands from 4.
    shift = 3 * (sensor == "MSS" and int(_get_field(fields, "SPACECRAFT_ID")[-1]) <= 3)
    wavelengths = {number + shift: value for number, value in _WAVELENGTHS[sensor].items()}
    is_old_level_2 = files.find_name(prefix + r"sr_band\d\.tif") is not None
    is_level_2 = is_old_level_2 or fields.get("PROCESSING_LEVEL", "").startswith("L2")
    band_prefix = "sr_band" if is_old_level_2 else "SR_B" if is_level_2 else "B"
    names = {n: files.find_name(rf"{prefix}{band_prefix}{n}\.tiff?") for n in wavelengths}
    present_names = {number: name for number, name in names.items() if name}
    missing = [f"B{number}" for number in names if number not in (*present_names, *_OPTIONAL_BANDS)]
    notes = make_missing_bands_notes(files.name, missing, len(present_names))
    collection = int(fields["COLLECTION_NUMBER"])
    layer = "QA_PIXEL" if collection > 1 else "pixel_qa" if is_old_level_2 else "BQA"
    quality_name = files.find_name(rf"{prefix}{layer}\.tiff?")
    images = files.open_images([*present_names.values(), *filter(None, [quality_name])])
    rasters = []
    for number, name in present_names.items():
        scale, offset = (1e-4, 0) if is_old_level_2 else _get_scaling(fields, number, is_level_2)
        rasters.append(
            describe_band(
                images[name],
                (-9999, 20000) if is_old_level_2 else (0,),
                name=f"B{number}",
                scale=scale,
                offset=offset,
                wavelength=float(wavelengths[number]),
                is_optional=number in _OPTIONAL_BANDS,
            )
        )
    return Product(
        f"Landsat Collection {collection} Level {1 + is_level_2}",
        rasters,
        [RasterMask(images[quality_name], _QUALITY_RULES[layer])] if quality_name else [],
        "clouds, cirrus and cloud shadows",
        None if quality_name else layer,
        notes,
    )


def _get_scaling(fields: dict[str, str], number: int, is_level_2: bool) -> tuple[float, float]:
    """Return the scale and offset to reflectance; Level 1 is corrected for the sun's elevation."""
    divisor = 1.0
    if not is_level_2:
        divisor = math.sin(math.radians(float(_get_field(fields, "SUN_ELEVATION"))))
        if divisor <= 0:
            raise ValueError("the sun is below the horizon, so there is no reflectance")
    scale, offset = (
        float(_get_field(fields, f"REFLECTANCE_{term}_BAND_{number}")) for term in ("MULT", "ADD")
    )
    return scale / divisor, offset / divisor


def _get_field(fields: dict[str, str], key: str) -> str:
    if key not in fields:
        raise ValueError(f"it has no {key}")
    return fields[key].strip()
