"""The option groups of the scene workflows.

To add an option, add it to a group here and to the matching flag group in ``cli/options.py``.
"""

from typing import Annotated, Any, TypedDict

from hypermargin.workflows.options import Option


class LabelOptions(TypedDict, total=False):
    """The keywords that are passed to `read_labels`."""

    class_field: Annotated[
        str | None, Option(None, "The field of vector labels that holds the class.")
    ]
    class_names: Annotated[
        Any,
        Option(
            None, 'Names for colours or numbers: a dict, "#ff0000=fat" or a table.', is_input=True
        ),
    ]
    unlabelled: Annotated[
        Any, Option(None, "The label values that mean unlabelled; in a raster, instead of 0.")
    ]
    encoding: Annotated[str | None, Option(None, "The text encoding of a Shapefile or of points.")]


class RasterOptions(TypedDict, total=False):
    """The keywords that are passed to `read_scene`."""

    bands: Annotated[
        Any,
        Option(
            None,
            'Numbers from 1, text such as "1-5,9", "B02,B03" or "450-900nm", or a subset file.',
            is_input=True,
        ),
    ]
    mask: Annotated[
        Any,
        Option(
            None, 'Polygons or a raster, optionally with values, as "SCL.tif=4-6".', is_input=True
        ),
    ]
    quality_mask: Annotated[bool, Option(True, "Whether a product's quality layer masks clouds.")]
    nodata: Annotated[float | None, Option(None, "A stored value that means no data.")]
    scale: Annotated[float | None, Option(None, "The factor that multiplies the stored values.")]
    offset: Annotated[float | None, Option(None, "The number added to them before `scale`.")]
    wavelengths: Annotated[
        Any, Option(None, 'One for each band, a file of them, or "400-1000".', is_input=True)
    ]
    band_axis: Annotated[int | None, Option(None, "The bands' axis, in an array without names.")]
    white: Annotated[Any, Option(None, 'The white reference of a scan, or "none".', is_input=True)]
    dark: Annotated[Any, Option(None, 'The dark reference of a scan, or "none".', is_input=True)]
    stack: Annotated[bool, Option(False, "Whether several multi-band files form one scene.")]


class SceneOptions(LabelOptions, RasterOptions):
    """How scenes and their labels are read."""


class PostprocessingOptions(TypedDict, total=False):
    """How predictions are turned into a map."""

    min_confidence: Annotated[
        float | None, Option(None, "Pixels below this confidence, 0 to 1, are unclassified.")
    ]
    min_area: Annotated[
        int | str | None,
        Option(None, 'Smaller regions join a neighbour: pixels, or text such as "0.5ha".'),
    ]
    reject_unknown: Annotated[
        bool, Option(False, "Whether unknown ground, where novelty is above 1, is unclassified.")
    ]


class ExecutionOptions(TypedDict, total=False):
    """The resources for mapping."""

    memory: Annotated[
        str | int | None,
        Option(None, 'The memory budget for mapping: bytes, or text such as "1GB".'),
    ]
    scheduler: Annotated[str | None, Option(None, "The address of a Dask cluster to map on.")]
    device: Annotated[str, Option("cpu", 'Where to map: "cpu", or "cuda" for an NVIDIA GPU.')]


class MappingOptions(PostprocessingOptions, ExecutionOptions):
    """How a map is made; `MapSettings.from_options` validates these."""
