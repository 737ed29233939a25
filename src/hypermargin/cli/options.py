"""Options that several commands share.

A command takes a single option by its type alias, and sets the default. It takes a flag group as
one parameter (see `expand_flag_groups`), and passes its fields to the workflow as keywords.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer


def make_option(flag: str, metavar: str, help_text: str) -> Any:
    """Return a Typer option that takes a value."""
    return typer.Option(flag, metavar=metavar, help=help_text)


# Every command

Report = Annotated[
    Path | None, make_option("--report", "FILE.html", "Write a self-contained report.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the results as one JSON object.")]
Seed = Annotated[
    int,
    typer.Option("--seed", metavar="N", min=0, max=2**31 - 1, help="Seed of all random choices."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]

# Scenes

SceneFiles = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="SCENE...", help="One file, FILE:NAME, a sensor product, or one file per band."
    ),
]
Probabilities = Annotated[
    Path | None,
    make_option("--probabilities", "FILE", "Write each class's probability as one band."),
]
Confidence = Annotated[
    Path | None, make_option("--confidence", "FILE", "Write the probability of each pixel's class.")
]
Novelty = Annotated[
    Path | None,
    make_option("--novelty", "FILE", "Write each pixel's novelty; above 1 is unknown ground."),
]
ClassNames = Annotated[
    str | None,
    make_option(
        "--class-names",
        "LIST",
        "Name colours or numbers: '#ff0000=fat,2=meat', or a table of them.",
    ),
]
Encoding = Annotated[
    str | None,
    make_option("--encoding", "NAME", "The text encoding of a table or labels, such as cp1252."),
]
ClassMapFile = Annotated[str, typer.Argument(metavar="MAP", help="Any raster of classes.")]
MapNodata = Annotated[
    str | None,
    make_option("--nodata", "VALUES", "The map's values that are no class, if it does not say."),
]
Test = Annotated[
    str | None, make_option("--test", "FILE", "Labels or a sample to measure the accuracy on.")
]
Method = Annotated[
    str,
    make_option("--method", "NAME", "spatialboost, classic, adaboost, svm, majority or forest."),
]
Smoothing = Annotated[
    str,
    make_option(
        "--smoothing", "0..1", "Weight of context: auto, or from 0 (none) to 1 (smoothest)."
    ),
]
Port = Annotated[
    int,
    typer.Option(
        "--port", metavar="N", min=0, max=65535, help="The page's port; 0 for any free one."
    ),
]
Browser = Annotated[
    bool,
    typer.Option(
        "--browser/--no-browser",
        show_default=False,
        help="Open the page in a browser (the default), or only print its address.",
    ),
]
Bags = Annotated[
    int | None,
    typer.Option("--bags", metavar="N", min=1, help="Let N models on resampled labels vote."),
]

# Tables. Each list option may be repeated, and takes comma-separated names.

Missing = Annotated[
    list[str] | None,
    make_option(
        "--missing", "[COLUMN=]VALUE", "A value that means missing, in one column or in all."
    ),
]
AcceptShift = Annotated[
    list[str] | None,
    make_option(
        "--accept-shift", "NAMES", "Go on though these columns are unlike their training data."
    ),
]
Points = Annotated[
    Path | None,
    make_option(
        "--points", "FILE", "Write the model as a table of points; .xlsx adds a calculator."
    ),
]


# Flag groups


@dataclass(frozen=True)
class SceneFlags:
    """The flags of `SceneOptions`."""

    class_field: Annotated[
        str | None,
        make_option("--class-field", "NAME", "The field of vector labels that holds the class."),
    ] = None
    class_names: ClassNames = None
    unlabelled: Annotated[
        str | None,
        make_option(
            "--unlabelled", "VALUES", "The label values that mean unlabelled, instead of 0."
        ),
    ] = None
    encoding: Encoding = None
    bands: Annotated[
        str | None,
        make_option(
            "--bands",
            "LIST",
            "Bands to use: numbers from 1 (1-103,110), names (B02,B03), wavelengths (450-900nm), "
            "or the file that select wrote.",
        ),
    ] = None
    mask: Annotated[
        str | None,
        make_option(
            "--mask",
            "FILE[=VALUES]",
            "Use only the pixels inside this mask, or with these values (SCL.tif=4-6), "
            "or without them ('SCL.tif!=3,8').",
        ),
    ] = None
    quality_mask: Annotated[
        bool,
        typer.Option(
            "--quality-mask/--no-quality-mask",
            show_default=False,
            help="Mask the clouds that a sensor product flags (the default), or keep them.",
        ),
    ] = True
    nodata: Annotated[
        float | None, make_option("--nodata", "VALUE", "The value that means no data.")
    ] = None
    scale: Annotated[
        float | None, make_option("--scale", "FACTOR", "Multiply the stored values by this factor.")
    ] = None
    offset: Annotated[
        float | None,
        make_option("--offset", "VALUE", "Add this to the stored values, before the scale."),
    ] = None
    wavelengths: Annotated[
        str | None,
        make_option(
            "--wavelengths",
            "LIST",
            "One for each band, a file of them, or the first and last (400-1000).",
        ),
    ] = None
    band_axis: Annotated[
        int | None,
        make_option("--band-axis", "N", "The bands' axis in an array: 0, 1 or 2 (the default)."),
    ] = None
    white: Annotated[
        str | None,
        make_option(
            "--white", "FILE", "The white reference, or none. Default: WHITEREF_ beside the scan."
        ),
    ] = None
    dark: Annotated[
        str | None,
        make_option(
            "--dark", "FILE", "The dark reference, or none. Default: DARKREF_ beside the scan."
        ),
    ] = None
    stack: Annotated[
        bool, typer.Option("--stack", help="Join several multi-band files as one scene.")
    ] = False


@dataclass(frozen=True)
class PostprocessingFlags:
    """The flags of `PostprocessingOptions`."""

    min_confidence: Annotated[
        float | None,
        make_option("--min-confidence", "0..1", "Leave pixels below this confidence unclassified."),
    ] = None
    min_area: Annotated[
        str | None,
        make_option(
            "--min-area",
            "AREA",
            "Merge smaller regions into a neighbour: pixels, or an area such as 0.5ha or 900m2.",
        ),
    ] = None
    reject_unknown: Annotated[
        bool, typer.Option("--reject-unknown", help="Leave unknown ground unclassified.")
    ] = False


@dataclass(frozen=True)
class ExecutionFlags:
    """The flags of `ExecutionOptions`."""

    memory: Annotated[
        str | None, make_option("--memory", "SIZE", "Memory for mapping, such as 1GB.")
    ] = None
    scheduler: Annotated[
        str | None,
        make_option("--scheduler", "ADDRESS", "Map on the Dask cluster at this address."),
    ] = None
    device: Annotated[
        str, make_option("--device", "NAME", "Map on the cpu, or with cuda on an NVIDIA GPU.")
    ] = "cpu"


@dataclass(frozen=True)
class MappingFlags(ExecutionFlags, PostprocessingFlags):
    """The flags of `MappingOptions`. A dataclass lists its last base's fields first."""


@dataclass(frozen=True)
class DialectFlags:
    """The flags of `DialectOptions`, except `Encoding`, which `SceneFlags` has too."""

    delimiter: Annotated[
        str | None, make_option("--delimiter", "CHARACTER", "A table's delimiter, or tab or space.")
    ] = None
    decimal: Annotated[
        str | None, make_option("--decimal", "CHARACTER", "A table's decimal separator: . or ,")
    ] = None


@dataclass(frozen=True)
class ValidationFlags:
    """The flags by which ``fit`` and ``assess`` validate a table model."""

    subgroup: Annotated[
        list[str] | None,
        make_option("--subgroup", "NAMES", "Also give the results by these columns."),
    ] = None
    compare: Annotated[
        list[str] | None,
        make_option("--compare", "NAMES", "Compare with the scores in these columns."),
    ] = None
    predictions: Annotated[
        Path | None,
        make_option("--predictions", "FILE", "Write the rows with their held-out risks."),
    ] = None
    figures: Annotated[
        Path | None, make_option("--figures", "DIRECTORY", "Write the figures as SVG and PDF.")
    ] = None


@dataclass(frozen=True)
class TableFlags:
    """The flags of `TableOptions`, except those of `DialectOptions`."""

    columns: Annotated[
        list[str] | None,
        make_option(
            "--columns", "NAMES", "Use only these columns, or those in the file that select wrote."
        ),
    ] = None
    drop: Annotated[
        list[str] | None,
        make_option("--drop", "NAMES", "Exclude these columns."),
    ] = None
    keep: Annotated[
        list[str] | None,
        make_option(
            "--keep", "NAMES", "Use these columns though they look like identifiers or leaks."
        ),
    ] = None
    group: Annotated[
        str | None,
        make_option("--group", "COLUMN", "Rows that share this column's value share a fold."),
    ] = None
    positive: Annotated[
        str | None,
        make_option("--positive", "CLASS", "The event. Default: 1, true or yes, or the rarer."),
    ] = None
    categorical: Annotated[
        list[str] | None,
        make_option("--categorical", "NAMES", "Treat these columns as categories."),
    ] = None
    missing: Missing = None
