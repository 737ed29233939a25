"""Recognition of a sensor product from the path that was downloaded."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list
from hypermargin.io.archives import ARCHIVE_PATTERN, FileTree, ScratchDirectory, open_file_tree
from hypermargin.io.drivers.detection import is_hdf5_file
from hypermargin.io.paths import PathLike, split_name, wrap_read_errors
from hypermargin.io.products import emit, enmap, landsat, neon, prisma, sentinel2
from hypermargin.io.products.product import Product, ProductFiles

_HDF5_SENSORS = (prisma, emit, neon)
_SENSORS = (sentinel2, landsat, enmap, *_HDF5_SENSORS)
_SENSOR_NAMES = "Sentinel-2 L1C or L2A, Landsat, EnMAP L2A, PRISMA L2D, EMIT L2A or NEON"


class OpenProduct(NamedTuple):
    """A product, the files that it was read from, and the directories of its unpacked files."""

    product: Product
    files: list[Path]
    scratch_directories: list[ScratchDirectory]


class _SiblingTree(FileTree):
    """The files directly in a directory, and the granules of a SAFE product."""

    def _iterate_names(self) -> Iterator[str]:
        for pattern in ("*", "GRANULE/**/*"):
            yield from (f.relative_to(self.path).as_posix() for f in self.path.glob(pattern))


def open_product(source: PathLike) -> OpenProduct | None:
    """Open a product's directory, archive or main file. Return None if `source` is another file."""
    path, array_name = split_name(source)
    if array_name is not None or not (located := _locate_product(path)):
        return None
    tree, anchor, sensor = located
    files = ProductFiles(tree, anchor)
    with wrap_read_errors(files.name, "a sensor product"):
        product = sensor.open_product(files)
    return OpenProduct(product, files.list_source_files(), tree.scratch_directories)


def is_product_file(file: Path) -> bool:
    """Return whether `file` is named as the main file of a product."""
    return _match_sensor(file.name) is not None


def has_product(path: Path) -> bool:
    """Return whether the directory or archive `path` holds a product."""
    tree = open_file_tree(path)
    return bool(_list_anchors(tree) or _list_inner_archives(tree))


def _locate_product(path: Path) -> tuple[FileTree, str, Any] | None:
    if path.name.lower() == "manifest.safe":
        path = path.parent
    if path.is_dir() or (ARCHIVE_PATTERN.fullmatch(path.name) and path.is_file()):
        return _search_tree(open_file_tree(path))
    if not path.is_file():
        return None
    with wrap_read_errors(path, "an image"):
        sensor = _detect_hdf5_sensor(path) if is_hdf5_file(path) else _match_sensor(path.name)
    return (_SiblingTree(path.parent), path.name, sensor) if sensor else None


def _search_tree(tree: FileTree) -> tuple[FileTree, str, Any] | None:
    anchors = _list_anchors(tree)
    candidates = anchors or _list_inner_archives(tree)
    if len(candidates) > 1:
        raise InputError(
            f"{tree.path} holds {len(candidates)} products: {format_list(candidates)}. "
            f"{'Name' if tree.path.is_dir() else 'Unpack it, and name'} one of them."
        )
    if anchors:
        return tree, anchors[0], _match_sensor(anchors[0])
    if candidates:
        inner_tree = open_file_tree(tree.get_local_paths(candidates)[0])
        inner_tree.scratch_directories += tree.scratch_directories
        inner_tree.outer_name = tree.format_name(candidates[0])
        if len(anchors := _list_anchors(inner_tree)) == 1:
            return inner_tree, anchors[0], _match_sensor(anchors[0])
    if tree.path.suffix.lower() == ".zip" and tree.find_names(r".*\.npy"):
        return None
    raise InputError(
        f"{tree.path} is {'a directory' if tree.path.is_dir() else 'an archive'} without a product "
        f"of {_SENSOR_NAMES}. {'Name' if tree.path.is_dir() else 'Unpack it, and name'} the "
        "image files in it."
    )


def _list_anchors(tree: FileTree) -> list[str]:
    return [name for name in tree.names if _match_sensor(name)]


def _list_inner_archives(tree: FileTree) -> list[str]:
    """Return the products in one of DLR's deliveries, which wrap each in a zip archive."""
    return tree.find_names(r"(.*/)?ENMAP[^/]*L2A[^/]*\.zip")


def _match_sensor(name: str) -> Any:
    base_name = name.rpartition("/")[2]
    matches = (s for s in _SENSORS if re.fullmatch(s.ANCHOR_PATTERN, base_name, re.IGNORECASE))
    return next(matches, None)


def _detect_hdf5_sensor(path: Path) -> Any:
    from hypermargin.io.drivers.hdf5 import open_file

    with open_file(path) as file:
        return next((sensor for sensor in _HDF5_SENSORS if sensor.has_layout(file)), None)
