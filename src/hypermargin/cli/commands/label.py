"""``hypermargin label``."""

import warnings
from dataclasses import asdict
from typing import Annotated

from hypermargin.cli import options
from hypermargin.cli.options import make_option
from hypermargin.core.errors import InputError


def run_command(
    *,
    scene: options.SceneFiles = None,
    labels: Annotated[
        str,
        make_option(
            "--labels", "FILE.gpkg", "The labels to create or carry on with, or points from sample."
        ),
    ],
    start_from: Annotated[
        str | None,
        make_option("--start-from", "FILE", "Copy these labels, of any format, into a new file."),
    ] = None,
    class_map: Annotated[
        str | None,
        make_option("--map", "MAP", "The map that the points assess. Default: the sampled one."),
    ] = None,
    method: options.Method = "spatialboost",
    bags: options.Bags = None,
    smoothing: options.Smoothing = "auto",
    scene_flags: options.SceneFlags,
    mapping_flags: options.MappingFlags,
    port: options.Port = 0,
    browser: options.Browser = True,
    seed: options.Seed = 0,
) -> None:
    """Label a scene in the browser, and see the map follow each stroke.

    Example: hypermargin label scene.tif --labels fields.gpkg
    """
    if not scene:
        raise InputError("No scene was given. Name its file before --labels.")
    from hypermargin.app.launch import label

    with warnings.catch_warnings(action="ignore"):  # the page shows what concerns the user
        label(
            scene,
            labels,
            start_from=start_from,
            map=class_map,
            method=method,
            bags=bags,
            smoothing=smoothing,
            port=port,
            browser=browser,
            seed=seed,
            **asdict(scene_flags),
            **asdict(mapping_flags),
        )
