"""The file extensions allowed for each output type, so that a name matches its format."""

from pathlib import Path

from hypermargin.core.errors import OutputError
from hypermargin.io.paths import ENVI_DATA_EXTENSIONS, GEOTIFF_EXTENSIONS, PathLike

POLYGON_EXTENSION = ".gpkg"
PARQUET_EXTENSIONS = (".parquet", ".pq")

_RASTER_EXTENSIONS = (
    *GEOTIFF_EXTENSIONS,
    *(extension for extension in ENVI_DATA_EXTENSIONS if extension != ".sli"),
    ".hdr",
)
_TABLE_EXTENSIONS = (".csv", ".tsv", ".txt", ".csv.gz", ".xlsx", *PARQUET_EXTENSIONS)
_OUTPUT_EXTENSIONS = {
    "map": (*_RASTER_EXTENSIONS, POLYGON_EXTENSION),
    **dict.fromkeys(("probabilities", "confidence", "novelty"), _RASTER_EXTENSIONS),
    **dict.fromkeys(("scene", "truth", "train", "test"), GEOTIFF_EXTENSIONS),
    **dict.fromkeys(("predictions", "scores", "points", "shares"), _TABLE_EXTENSIONS),
    "audit": (POLYGON_EXTENSION,),
    **dict.fromkeys(("sample", "suggestions"), (POLYGON_EXTENSION, ".geojson", ".csv", ".xlsx")),
    "report": (".html", ".htm"),
    "subset": (".json",),
    "plot": (".png", ".svg", ".pdf"),
    "picture": (".png",),
}
# Models and directories have no fixed extension, so any is allowed except another format's.
_RESERVED_EXTENSIONS = {
    *(extension for extensions in _OUTPUT_EXTENSIONS.values() for extension in extensions),
    *(".xls", ".jpg", ".jpeg", ".jsonl", ".pkl", ".pickle", ".joblib", ".onnx"),
} - {"", ".bin", ".dat", ".raw"}


def check_extension(path: PathLike, output_type: str) -> None:
    """Raise `OutputError` if the extension of `path` is invalid for `output_type`.

    `output_type` is a key of `_OUTPUT_EXTENSIONS`, "model" or "directory".
    """
    extension = _get_extension(Path(path))
    if output_type in ("model", "directory"):
        if extension in _RESERVED_EXTENSIONS:
            remedy = (
                "Use the extension .hm"
                if output_type == "model"
                else "Name a directory without that extension"
            )
            raise OutputError(f"{path} would be a {output_type}, not a {extension} file. {remedy}.")
    elif extension not in _OUTPUT_EXTENSIONS[output_type]:
        allowed = ".tif for GeoTIFF or .img for ENVI"
        if output_type == "map":
            allowed = ".tif for GeoTIFF, .img for ENVI or .gpkg for polygons"
        elif _OUTPUT_EXTENSIONS[output_type] is not _RASTER_EXTENSIONS:
            allowed = " or ".join(_OUTPUT_EXTENSIONS[output_type])
        raise OutputError(
            f"{path} has no supported extension for the {output_type} output. Use {allowed}."
        )


def has_map_extension(path: PathLike) -> bool:
    return _get_extension(Path(path)) in filter(None, _OUTPUT_EXTENSIONS["map"])


def _get_extension(path: Path) -> str:
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()
