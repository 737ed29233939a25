"""``hypermargin demo``."""

import shlex
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from hypermargin.cli import console, options


def run_command(
    output_directory: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The output directory.")
    ] = Path("hypermargin-demo"),
    label: Annotated[
        bool, typer.Option("--label", help="Label the scene yourself, in the browser.")
    ] = False,
    port: options.Port = 0,
    browser: options.Browser = True,
    report: options.Report = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Map Indian Pines from 30 labelled pixels per class."""
    if label:
        from hypermargin.app.launch import label_demo

        with warnings.catch_warnings(action="ignore"):
            label_demo(output_directory, seed=seed, port=port, browser=browser)
        return
    with console.show_progress() as progress:
        from hypermargin.workflows.scene.demo import run_demo

        result = run_demo(
            output_directory,
            report=report,
            seed=seed,
            overwrite=overwrite,
            command=console.get_command_line(),
            progress=progress,
        )
    if as_json:
        console.print_json(result.summary())
    else:
        _print_summary(result.summary(), output_directory)


def _print_summary(summary: dict[str, Any], output_directory: Path) -> None:
    print(summary["data"])
    print("Trained on at most 30 pixels per class, and tested on all other labelled pixels.\n")
    rows = [
        [
            name,
            f"{metrics['overall_accuracy']:.1%}",
            f"{metrics['average_accuracy']:.1%}",
            f"{metrics['kappa']:.3f}",
        ]
        for name, metrics in zip(
            ("Pixel SVM", "SpatialBoost"), summary["methods"].values(), strict=True
        )
    ]
    console.print_table(["Method", "Overall accuracy", "Average accuracy", "Kappa"], rows)
    output_paths = summary["outputs"]
    suggested_arguments = [
        "classify",
        output_paths["scene"],
        "--labels",
        output_paths["train"],
        "-o",
        str(output_directory / "mine.tif"),
    ]
    print(f"\nLook at {output_paths['picture']} and {output_paths['report']}. Then try:")
    print(f"  hypermargin {shlex.join(suggested_arguments)}")
