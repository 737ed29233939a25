"""Sentinel-2 Level-1C and Level-2A products, in ESA's SAFE layout."""

import re
from xml.etree.ElementTree import Element

import numpy as np

from hypermargin.io.drivers.raster import Raster
from hypermargin.io.masks import Mask, PolygonMask, RasterMask, ValueRule
from hypermargin.io.products.product import (
    Product,
    ProductFiles,
    describe_band,
    make_missing_bands_notes,
)

ANCHOR_PATTERN = r"MTD_MSIL(1C|2A)\.xml"

_BANDS = [*(f"B{n:02}" for n in range(1, 9)), "B8A", *(f"B{n:02}" for n in range(9, 13))]
_ATMOSPHERIC_BANDS = ("B01", "B09", "B10")
_FILL_VALUES = (0, 65535)  # no data, and saturated
# No data, defective, cloud shadow, medium and high cloud probability, and thin cirrus.
_SCL_RULE = ValueRule(((0, 1), (3, 3), (8, 10)), is_inverted=True)
_IMAGE_PATTERN = r"GRANULE/[^/]+/IMG_DATA/(R\d+m/)?[^/]*_{}\.(jp2|tiff?)"


def open_product(files: ProductFiles) -> Product:
    metadata = files.read_xml(files.anchor)
    level = "L1C" if "1C" in files.anchor_name.upper() else "L2A"
    names = {band: _find_image(files, band) for band in _BANDS if (band, level) != ("B10", "L2A")}
    present_names = {band: name for band, name in names.items() if name}
    missing = [band for band in names if band not in (*present_names, *_ATMOSPHERIC_BANDS)]
    notes = make_missing_bands_notes(files.name, missing, len(present_names))
    quality_name = (
        _find_image(files, "SCL")
        if level == "L2A"
        else files.find_name(r"GRANULE/[^/]+/QI_DATA/MSK_CLASSI_B00\.jp2")
    )
    images = files.open_images([*present_names.values(), *filter(None, [quality_name])])
    rasters = [
        _describe_image(images[name], band, metadata) for band, name in present_names.items()
    ]
    masks: list[Mask] | None
    if quality_name is None:
        masks = _read_cloud_polygons(files, rasters) if level == "L1C" else None
    elif level == "L2A":
        masks = [RasterMask(images[quality_name], _SCL_RULE)]
    else:  # opaque cloud and cirrus; the third band is snow
        masks = [RasterMask(images[quality_name], ValueRule(((0, 0),)), (0, 1))]
    return Product(
        f"Sentinel-2 {level}",
        rasters,
        masks or [],
        "clouds, cirrus and cloud shadows" if level == "L2A" else "clouds and cirrus",
        None if masks is not None else "SCL" if level == "L2A" else "MSK_CLASSI_B00.jp2",
        notes,
    )


def _find_image(files: ProductFiles, band: str) -> str | None:
    """Return the finest image of `band`; Level-2A repeats bands at coarser resolutions."""
    suffixes = ("_10m", "_20m", "_60m", "")
    names = (files.find_name(_IMAGE_PATTERN.format(band + suffix)) for suffix in suffixes)
    return next(filter(None, names), None)


def _describe_image(raster: Raster, band: str, metadata: Element) -> Raster:
    """Add the band's metadata. Reflectance is (stored + offset) / quantification value."""
    band_id = str(_BANDS.index(band))
    quantification = _list_numbers(metadata, "(L2A_)?(BOA_)?QUANTIFICATION_VALUE")
    if not quantification:
        raise ValueError("it has no QUANTIFICATION_VALUE")
    offsets = _list_numbers(metadata, "(BOA|RADIO)_ADD_OFFSET", band_id)
    if not offsets and sum(_list_numbers(metadata, "PROCESSING_BASELINE")[:1]) >= 4:
        raise ValueError(f"its baseline has offsets, but it lists none for {band}")
    wavelength = metadata.findtext(f".//Spectral_Information[@bandId='{band_id}']//CENTRAL")
    return describe_band(
        raster,
        _FILL_VALUES,
        name=band,
        scale=1 / quantification[0],
        offset=sum(offsets[:1]) / quantification[0],
        wavelength=float(wavelength) if wavelength else None,
        is_optional=band in _ATMOSPHERIC_BANDS,
    )


def _list_numbers(metadata: Element, tag_pattern: str, band_id: str | None = None) -> list[float]:
    return [
        float(element.text or "")
        for element in metadata.iter()
        if re.fullmatch(tag_pattern, element.tag) and element.get("band_id") == band_id
    ]


def _read_cloud_polygons(files: ProductFiles, rasters: list[Raster]) -> list[Mask] | None:
    """Return the cloud mask of a baseline before 04.00, which is GML; None if it is missing."""
    import shapely

    if not (name := files.find_name(r"GRANULE/[^/]+/QI_DATA/MSK_CLOUDS_B00\.gml")):
        return None
    grid, polygons = max((raster.grid for raster in rasters), key=lambda grid: grid.shape), []
    for polygon in files.read_xml(name).iterfind(".//{*}Polygon"):
        rings = [
            np.array((ring.text or "").split(), float).reshape(-1, int(ring.get("srsDimension", 2)))
            for ring in polygon.iterfind(".//{*}posList")
        ]
        shell, *holes = (np.column_stack(grid.to_pixels(*ring.T[:2])) for ring in rings)
        polygons.append(shapely.Polygon(shell, holes))
    return [PolygonMask(np.array(polygons), is_inverted=True)] if polygons else []
