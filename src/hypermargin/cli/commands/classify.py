"""``hypermargin classify``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hypermargin.cli import console, options
from hypermargin.cli.map_summary import print_map_summary
from hypermargin.cli.options import make_option
from hypermargin.core.errors import InputError


def run_command(
    *,
    scene: options.SceneFiles = None,
    labels: Annotated[
        str | None,
        make_option("--labels", "FILE", "Training labels: a raster, polygons or points."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="MAP",
            help="The map: .tif, .img for ENVI, or .gpkg for polygons.",
        ),
    ] = None,
    test: options.Test = None,
    scenes: Annotated[
        Path | None,
        make_option(
            "--scenes",
            "LIST.csv",
            "Train on several scans. Columns: scene, labels, group, test, mask, white, dark.",
        ),
    ] = None,
    save_model: Annotated[
        Path | None, make_option("--save-model", "FILE", "Save the model, for predict.")
    ] = None,
    method: options.Method = "spatialboost",
    bags: options.Bags = None,
    smoothing: options.Smoothing = "auto",
    no_estimate: Annotated[
        bool, typer.Option("--no-estimate", help="Without --test, do not estimate the accuracy.")
    ] = False,
    scene_flags: options.SceneFlags,
    probabilities: options.Probabilities = None,
    confidence: options.Confidence = None,
    novelty: options.Novelty = None,
    audit: Annotated[
        Path | None,
        make_option("--audit", "FILE.gpkg", "Write the labels, the most doubtful first."),
    ] = None,
    suggest: Annotated[
        Path | None,
        make_option("--suggest", "FILE", "Write the points whose labels would help most."),
    ] = None,
    suggest_count: Annotated[
        int, typer.Option("--suggest-count", metavar="N", min=1, help="The number of those points.")
    ] = 20,
    mapping_flags: options.MappingFlags,
    report: options.Report = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Map a scene from a few labelled pixels, and report the accuracy of the map.

    Example: hypermargin classify scene.tif --labels fields.gpkg -o map.tif --report report.html
    """
    if not any(
        [output, save_model, report, probabilities, confidence, novelty, audit, suggest, test]
    ):
        raise InputError("No output was requested. Give -o MAP, or --save-model FILE.")
    with console.show_progress() as progress:
        from hypermargin.workflows.scene.classify import classify

        result = classify(
            scene or None,
            labels,
            output,
            test=test,
            scenes=scenes,
            method=method,
            bags=bags,
            smoothing=smoothing,
            save_model=save_model,
            probabilities=probabilities,
            confidence=confidence,
            novelty=novelty,
            audit=audit,
            suggest=suggest,
            suggest_count=suggest_count,
            report=report,
            seed=seed,
            overwrite=overwrite,
            estimate=not no_estimate,
            keep_map=False,
            command=console.get_command_line(),
            progress=progress,
            **asdict(scene_flags),
            **asdict(mapping_flags),
        )
    print_map_summary(result.summary(), as_json)
