"""Conversion of other libraries' images and labels, for learners that cannot import the readers."""

from typing import Any

import hypermargin  # the top level resolves `read_scene` and `read_labels` on first use

_LIBRARIES = ("xarray", "rasterio", "geopandas")


def get_library(value: Any) -> str | None:
    """Return "xarray", "rasterio" or "geopandas" if `value` is its object, importing none."""
    packages = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    return next((package for package in packages if package in _LIBRARIES), None)


def convert_scene(cube: Any) -> Any:
    """Return a DataArray, a Dataset or a rasterio dataset as a scene, and anything else as is."""
    return hypermargin.read_scene(cube) if get_library(cube) else cube


def convert_labels(labels: Any, scene: Any, legend: Any = None) -> Any:
    """Return a GeoDataFrame or a georeferenced image as labels on `scene`; others as they are."""
    return hypermargin.read_labels(labels, scene, like=legend) if get_library(labels) else labels
