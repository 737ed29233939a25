"""``hypermargin assess``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hypermargin.cli import console, options
from hypermargin.cli.map_summary import print_map_summary
from hypermargin.cli.options import make_option
from hypermargin.cli.table_summary import print_cohort_assessment


def run_command(
    *,
    source: Annotated[
        str, typer.Argument(metavar="MAP|MODEL", help="Any raster of classes, or a model from fit.")
    ],
    reference: Annotated[
        str,
        make_option(
            "--reference", "FILE", "The points from sample, or another cohort, with true classes."
        ),
    ],
    class_field: Annotated[
        str | None,
        make_option("--class-field", "NAME", "The true class's field. Default: reference_class."),
    ] = None,
    nodata: options.MapNodata = None,
    class_names: options.ClassNames = None,
    target: Annotated[
        str | None,
        make_option("--target", "COLUMN", "The cohort's outcome. Default: as in training."),
    ] = None,
    validation_flags: options.ValidationFlags,
    group: Annotated[
        str | None,
        make_option("--group", "COLUMN", "Rows that share its value are not independent."),
    ] = None,
    missing: options.Missing = None,
    accept_shift: options.AcceptShift = None,
    recalibrate: Annotated[
        Path | None,
        make_option("--recalibrate", "MODEL", "Save the model, recalibrated to this cohort."),
    ] = None,
    points: options.Points = None,
    encoding: options.Encoding = None,
    dialect_flags: options.DialectFlags,
    report: options.Report = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Estimate a map's accuracy and areas, or validate a risk model on another cohort.

    Example: hypermargin assess map.tif --reference points.gpkg --report assessment.html

    Example: hypermargin assess model.hm --reference cohort.csv --report validation.html
    """
    with console.show_progress() as progress:
        from hypermargin.workflows.assess import assess

        result = assess(
            source,
            reference,
            class_field=class_field,
            nodata=nodata,
            class_names=class_names,
            target=target,
            group=group,
            missing=missing,
            accept_shift=accept_shift,
            recalibrate=recalibrate,
            points=points,
            encoding=encoding,
            report=report,
            overwrite=overwrite,
            command=console.get_command_line(),
            progress=progress,
            **asdict(validation_flags),
            **asdict(dialect_flags),
        )
    if hasattr(result, "risk_validation"):
        print_cohort_assessment(result, as_json)
    else:
        print_map_summary(result.summary(), as_json)
