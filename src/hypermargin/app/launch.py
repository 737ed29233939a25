"""`label`: opens the page on a scene. This module needs no optional library."""

import sys
import warnings
import webbrowser
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from hypermargin.core.errors import InputError, import_extra
from hypermargin.io.labels.sample_editor import is_sample_file
from hypermargin.io.paths import PathLike, is_path
from hypermargin.workflows.labelling.review import ReviewSession
from hypermargin.workflows.labelling.session import LabellingSession
from hypermargin.workflows.options import expand_options, reject_arguments
from hypermargin.workflows.scene.classify import ClassifyOptions
from hypermargin.workflows.scene.demo import ATTRIBUTION, prepare_demo_scene
from hypermargin.workflows.scene.inputs import read_job_scene
from hypermargin.workflows.scene.scan_lists import Scan

if TYPE_CHECKING:
    from hypermargin.app.server import PageServer


@expand_options(before="seed")
def label(
    scene: Any,
    labels: PathLike,
    *,
    start_from: Any = None,
    map: Any = None,
    method: Any = "spatialboost",
    bags: int | None = None,
    smoothing: float | str = "auto",
    port: int = 0,
    browser: bool = True,
    wait: bool = True,
    seed: int = 0,
    **options: Unpack[ClassifyOptions],
) -> "PageServer":  # noqa: UP037  (the signature is inspected before the import)
    """Label a scene in the browser, or fill in the points of `sample` there.

    The parameters are those of ``hypermargin label``. It needs the extra ``app``. A process serves
    one page at a time, so this closes any earlier one.

    Parameters
    ----------
    scene : path, ndarray, DataArray, Dataset, rasterio dataset or Scene
        The scene to label; see `read_scene`.
    labels : path
        The ``.gpkg`` or ``.geojson`` file to create or carry on with, or the points of `sample`.
        ``FILE:NAME`` selects a layer.
    start_from : path, ndarray, DataArray, GeoDataFrame or Labels, default None
        Labels of any form to copy into a new file.
    map : path, ndarray, DataArray or the result of `classify`, default None
        The map that the points of `sample` assess. None means the one that they were drawn from.
    method, bags, smoothing, seed
        As in `classify`.
    port : int, default 0
        The port on 127.0.0.1. 0 takes any free one.
    browser : bool, default True
        Whether to open the page in the default browser. Its address is printed in any case.
    wait : bool, default True
        Whether to serve the page until Ctrl-C, instead of returning at once.

    Returns
    -------
    PageServer
        The page's ``url``, and its method ``close``.
    """
    _import_nicegui()
    from hypermargin.app.server import PageServer, open_socket

    if not is_path(labels):
        raise InputError("Give the labels as the path of a file, since every edit is saved there.")
    with open_socket(port) as listener:
        loaded_scene = read_job_scene(Scan(scene), options)
        session: LabellingSession | ReviewSession
        if is_sample_file(labels, options["encoding"]):
            reject_arguments({"start_from": start_from}, "the points of a sample")
            session = ReviewSession(loaded_scene, labels, map, options)
        else:
            reject_arguments({"map": map}, "training labels")
            method_options = {"method": method, "bags": bags, "smoothing": smoothing, "seed": seed}
            session = LabellingSession(
                scene, loaded_scene, labels, start_from, method_options, options
            )
        server = PageServer(session, listener.dup())
    print(server.url, flush=True)
    if browser:
        webbrowser.open(server.url)
    if wait:
        message = f"Open that address. Each edit is saved to {session.path}. Press Ctrl-C to stop."
        with closing(server), suppress(KeyboardInterrupt):
            print(message, file=sys.stderr, flush=True)
            server.wait_until_closed()
    return server


def label_demo(output_directory: Path, **options: Any) -> None:
    """Open the page on Indian Pines, with its labels in `output_directory`."""
    _import_nicegui()
    scene = prepare_demo_scene(output_directory)
    print(ATTRIBUTION, file=sys.stderr)
    label(scene, scene.with_name("labels.gpkg"), **options)


def _import_nicegui() -> None:
    with warnings.catch_warnings(action="ignore"):  # its own use of deprecated FastAPI parameters
        import_extra("nicegui", "app")
