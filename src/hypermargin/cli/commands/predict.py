"""``hypermargin predict``."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from hypermargin.cli import console, options
from hypermargin.cli.map_summary import print_map_summary
from hypermargin.cli.options import make_option


def run_command(
    *,
    model_file: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model from classify --save-model or fit.")
    ],
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="A scene, a directory or list of scans, or a table."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="OUTPUT", help="The map, directory of maps or table."
        ),
    ],
    labels: Annotated[
        str | None,
        make_option(
            "--labels", "FILE", "Labels of this scene, to fit its correction and guide pixels."
        ),
    ] = None,
    test: options.Test = None,
    scene_flags: options.SceneFlags,
    probabilities: options.Probabilities = None,
    confidence: options.Confidence = None,
    novelty: options.Novelty = None,
    no_adapt: Annotated[
        bool,
        typer.Option(
            "--no-adapt", help="Do not correct a scene that differs from the training scene."
        ),
    ] = False,
    mapping_flags: options.MappingFlags,
    missing: options.Missing = None,
    dialect_flags: options.DialectFlags,
    accept_shift: options.AcceptShift = None,
    explain: Annotated[
        int | None, make_option("--explain", "N", "Add each row's N largest contributions.")
    ] = None,
    report: options.Report = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Apply a saved model to a scene, to many scans or to a table.

    Example: hypermargin predict model.hm scans/ -o maps/
    """
    with console.show_progress() as progress:
        from hypermargin.workflows.predict import predict

        result = predict(
            model_file,
            inputs,
            output,
            labels=labels,
            test=test,
            probabilities=probabilities,
            confidence=confidence,
            novelty=novelty,
            adapt=not no_adapt,
            report=report,
            missing=missing,
            accept_shift=accept_shift,
            explain=explain,
            overwrite=overwrite,
            keep_map=False,
            command=console.get_command_line(),
            progress=progress,
            **asdict(scene_flags),
            **asdict(mapping_flags),
            **asdict(dialect_flags),
        )
    if hasattr(result, "predictions"):
        _print_table_result(result, as_json)
    elif hasattr(result, "scans"):
        _print_directory_result(result, as_json)
    else:
        print_map_summary(result.summary(), as_json)


def _print_directory_result(result: Any, as_json: bool) -> None:
    from hypermargin.report.scene.tables import make_fractions_table

    console.print_notes(result.notes)
    if as_json:
        console.print_json(result.summary())
    elif result.scans:
        console.print_table(*make_fractions_table(result.summary()))
        console.print_outputs(result.outputs)
    console.print_warnings(result.warnings)
    for scan, message in result.failures.items():
        print(f"Error: {scan} was not mapped. {message}", file=sys.stderr)
    if result.failures:
        raise typer.Exit(1)


def _print_table_result(result: Any, as_json: bool) -> None:
    console.print_notes(result.notes)
    if as_json:
        console.print_json(result.summary())
        return
    console.print_table(
        ["Prediction", "Rows"],
        [[label, f"{row_count:,}"] for label, row_count in result.counts.items()],
    )
    if result.positive is not None:
        print(f"The event is {result.positive}.")
    console.print_outputs({"predictions": result.output})
