"""The scenes in a directory."""

import re
from contextlib import suppress
from pathlib import Path

from hypermargin.core.errors import InputError
from hypermargin.io.archives import ARCHIVE_PATTERN
from hypermargin.io.paths import PathLike, find_data_files, wrap_read_errors
from hypermargin.io.products.detection import has_product, is_product_file
from hypermargin.io.raster.calibration import REFERENCE_NAME_PATTERN

_SCENE_EXTENSION_PATTERN = re.compile(
    r"\.(tiff?|vrt|nc4?|h5|he5|hdf5?|mat|np[yz]|lan|img|jp2|bil|bip|bsq|dat|raw)"
)
_PREVIEW_EXTENSION_PATTERN = re.compile(r"\.(png|jpe?g|bmp)")
_PRODUCT_SUFFIX_PATTERN = re.compile(r"(_MTL\.txt|-METADATA\.XML)$", re.IGNORECASE)


def find_scenes(directory: PathLike) -> list[Path]:
    """Return one path per scene or product, excluding sidecars, references and hidden files."""
    with wrap_read_errors(directory, "a directory"):
        paths = [path for path in sorted(Path(directory).iterdir()) if path.name[0] != "."]
        products = list(filter(_is_product, paths))
        # The band files and quality layers of a product are not scenes.
        prefixes = ("EMIT_L2A_", *(_PRODUCT_SUFFIX_PATTERN.sub("", p.name) for p in products))
        files = [
            path
            for path in paths
            if path.is_file()
            and not (path.name.startswith(prefixes) or REFERENCE_NAME_PATTERN.fullmatch(path.name))
        ]
        headers = {file: find_data_files(file) for file in files if file.suffix.lower() == ".hdr"}
    # A header without a data file is listed too, so that its scene is reported and not skipped.
    header_data_files = {
        file for header, data_files in headers.items() for file in data_files or [header]
    }
    scenes = [
        file
        for file in files
        if file in header_data_files or _SCENE_EXTENSION_PATTERN.fullmatch(file.suffix.lower())
    ]
    # PNG, JPEG and BMP files count as previews if the directory contains other scenes.
    return sorted(scenes + products) or [
        file for file in files if _PREVIEW_EXTENSION_PATTERN.fullmatch(file.suffix.lower())
    ]


def _is_product(path: Path) -> bool:
    if not (path.is_dir() or ARCHIVE_PATTERN.fullmatch(path.name)):
        return is_product_file(path)
    with suppress(InputError):
        return has_product(path)
    return path.is_file()  # a damaged archive is reported and not skipped
