"""The figures of a report as vector files, whose text stays editable."""

import io
from collections.abc import Sequence

import matplotlib as mpl
from matplotlib.figure import Figure

from hypermargin.report.page import make_data_uri

HISTOGRAM_COLOUR = "#ccd6e0"
_METADATA: dict[str, dict] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class FigureFiles:
    """Saves figures in `formats`, which include "svg", and holds their `contents` by file name."""

    def __init__(self, formats: Sequence[str]) -> None:
        self.formats, self.contents = formats, dict[str, bytes]()

    def add_figure(self, name: str, figure: Figure) -> str:
        """Save `figure` as the files `name`, and return it as a data URI."""
        with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": name, "pdf.fonttype": 42}):
            for extension in self.formats:
                figure.savefig(
                    buffer := io.BytesIO(), format=extension, metadata=_METADATA[extension]
                )
                self.contents[f"{name}.{extension}"] = buffer.getvalue()
        return make_data_uri(self.contents[f"{name}.svg"], "svg+xml")
