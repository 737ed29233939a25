"""What the page fetches: images, its own script, and the files that it has exported."""

import io
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import FileResponse, Response
from PIL import Image

from hypermargin.core.windows import Window
from hypermargin.report.scene.live_layers import LiveLayer, render_labels, render_map_layer

_MAX_IMAGE_SIDE = 8192

router = APIRouter()


def _get_session(request: Request) -> Any:
    return request.scope["labelling"]


PageSession = Annotated[Any, Depends(_get_session)]
Index = Annotated[int, Query(ge=0)]


@router.get("/viewer.js")
def get_script() -> FileResponse:
    return FileResponse(Path(__file__).with_name("viewer.js"), media_type="text/javascript")


@router.get("/tiles")
def get_tile(
    session: PageSession,
    band: Annotated[list[int], Query(min_length=3, max_length=3)],
    clip: Annotated[float, Query(ge=0, lt=50)],
    level: Index,
    row: Index,
    col: Index,
) -> Response:
    if (
        level > session.pyramid.max_level
        or not 0 <= min(band) <= max(band) < session.scene.shape[2]
    ):
        raise HTTPException(404)
    image = session.pyramid.render_tile(tuple(band), clip, level, row, col)
    return _encode_image(image, "private, max-age=86400")


@router.get("/layers/{layer}")
def get_layer(
    session: PageSession,
    layer: LiveLayer | Literal["labels"],
    top: Index,
    left: Index,
    bottom: Index,
    right: Index,
    step: Annotated[int, Query(ge=1)],
) -> Response:
    view = Window(top, left, bottom, right).expand(0, session.scene.shape)
    is_valid = min(view.shape) > 0 and max(view.shape) <= step * _MAX_IMAGE_SIDE
    if not (is_valid and hasattr(session, "live_map")) or top % step or left % step:
        raise HTTPException(404)
    if layer == "labels":
        return _encode_image(render_labels(session.state.labels, view, step), "no-store")
    tiles = session.live_map.list_tiles(view)
    return _encode_image(render_map_layer(layer, tiles, view, step), "no-store")


@router.get("/exports/{output_type}")
def get_export(session: PageSession, output_type: str) -> FileResponse:
    path = getattr(session, "exported_paths", {}).get(output_type)
    if path is None or not path.is_file():
        raise HTTPException(404)
    disposition = "inline" if output_type == "report" else "attachment"
    headers = {"Cache-Control": "no-store"}
    return FileResponse(
        path, 200, headers, filename=path.name, content_disposition_type=disposition
    )


def _encode_image(image: np.ndarray, cache_control: str) -> Response:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "png", compress_level=1)
    return Response(buffer.getvalue(), 200, {"Cache-Control": cache_control}, "image/png")
