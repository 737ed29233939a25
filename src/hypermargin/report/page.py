"""Rendering of self-contained HTML pages from templates that extend ``base.html``."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib import rcsetup
from matplotlib.figure import Figure

from hypermargin import __version__
from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.report.formatting import format_percent

TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR, ACCENT_COLOUR, CONTRAST_COLOUR = (
    "#1c2530",
    "#5d6b7a",
    "#dde3ea",
    "#17628f",
    "#d1622b",
)

_STYLE: Any = {
    "figure.constrained_layout.use": True,
    "savefig.dpi": 160,
    "font.size": 9,
    "text.parse_math": False,  # a class name such as "$5" is not mathtext
    "text.color": TEXT_COLOUR,
    "axes.labelcolor": MUTED_COLOUR,
    "axes.edgecolor": MUTED_COLOUR,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "axes.prop_cycle": rcsetup.cycler(
        color=[ACCENT_COLOUR, CONTRAST_COLOUR, "#3d8f5f", "#8a5aa8", MUTED_COLOUR]
    ),
    "grid.color": GRID_COLOUR,
    "xtick.color": MUTED_COLOUR,
    "ytick.color": MUTED_COLOUR,
    "legend.frameon": False,
}


@contextmanager
def create_figure(width: float = 9, height: float = 3.5) -> Iterator[Figure]:
    """Yield a figure in the page style, to be drawn and saved inside the block.

    `width` and `height` are in inches; a `width` of 9 fills the page.
    """
    with mpl.rc_context(_STYLE):
        yield Figure(figsize=(width, height))


def embed_figure(figure: Figure) -> str:
    """Return `figure` as a PNG data URI."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return make_data_uri(buffer.getvalue(), "png")


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def make_data_uri(image: bytes, image_format: str) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(image).decode()}"


def write_page(path: str | Path, template: str, **context: Any) -> None:
    """Render `template` from ``report/templates`` to `path`, escaping all `context` values.

    ``base.html`` requires `title`, and accepts `subtitle`, `notes` and `command`.
    """
    page = render_template(template, **context)
    with wrap_write_errors(path):
        Path(path).write_text(page, encoding="utf-8")


def render_template(template: str, **context: Any) -> str:
    return _get_template_environment().get_template(template).render(today=date.today(), **context)


@cache
def _get_template_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hypermargin.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = __version__
    environment.filters.update(percent=format_percent, zip=zip, thousands="{:,}".format)
    return environment
