"""``hypermargin evaluate``."""

from dataclasses import asdict
from typing import Annotated, Any

from hypermargin.cli import console, options
from hypermargin.cli.options import make_option


def run_command(
    *,
    scene: options.SceneFiles,
    labels: Annotated[str, make_option("--labels", "TRUTH", "All of the ground truth.")],
    protocol: Annotated[
        str | None,
        make_option(
            "--protocol",
            "NAME",
            "How to draw training pixels: polygons_3, per_class_30, per_class_5pct, patches_20, "
            "patches_3pct, fields or blocks_16, with any numbers.",
        ),
    ] = None,
    methods: Annotated[
        list[str] | None,
        make_option(
            "--method",
            "NAME",
            "spatialboost, classic, adaboost, svm, majority or forest; may be repeated. "
            "Default: svm, majority, forest and spatialboost.",
        ),
    ] = None,
    repeats: Annotated[
        int | None, make_option("--repeats", "N", "Number of draws. Default: 5.")
    ] = None,
    buffer: Annotated[
        int | None,
        make_option(
            "--buffer",
            "N",
            "Test no pixel within N of a training pixel. For blocks: 3; polygons: 2.",
        ),
    ] = None,
    test: Annotated[
        str | None,
        make_option(
            "--test", "FILE", "Instead of a protocol: train on --labels and test on these."
        ),
    ] = None,
    bags: options.Bags = None,
    scene_flags: options.SceneFlags,
    execution_flags: options.ExecutionFlags,
    report: options.Report = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Compare methods on repeated draws from a scene's ground truth.

    Example: hypermargin evaluate scene.tif --labels truth.tif --protocol polygons
    """
    names = [name.strip() for names in methods or [] for name in names.split(",")]
    with console.show_progress() as progress:
        from hypermargin.workflows.scene.evaluate import evaluate

        result = evaluate(
            scene,
            labels,
            protocol,
            names or None,
            repeats=repeats,
            test=test,
            buffer=buffer,
            bags=bags,
            report=report,
            seed=seed,
            overwrite=overwrite,
            command=console.get_command_line(),
            progress=progress,
            **asdict(scene_flags),
            **asdict(execution_flags),
        )
    console.print_notes(result.notes)
    if as_json:
        console.print_json(result.summary())
    else:
        _print_summary(result.summary())
        console.print_outputs({"report": report})


def _print_summary(summary: dict[str, Any]) -> None:
    from hypermargin.report.scene import tables

    for make_table in (
        tables.make_methods_by_class_table,
        tables.make_methods_table,
        tables.make_mcnemar_table,
    ):
        table = make_table(summary)
        if table.rows:
            console.print_table(*table)
            print()
    console.print_text(tables.describe_draws(summary))
    console.print_text(tables.describe_thin_pixels(summary))
    if summary["mcnemar"]:
        console.print_text(tables.describe_mcnemar_test(summary))
