"""``hypermargin sample``."""

from pathlib import Path
from typing import Annotated

import typer

from hypermargin.cli import console, options
from hypermargin.cli.options import make_option


def run_command(
    *,
    class_map: options.ClassMapFile,
    count: Annotated[int, make_option("--count", "N", "The number of points.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="POINTS", help="The points: .gpkg, .geojson, .csv or .xlsx."
        ),
    ],
    nodata: options.MapNodata = None,
    class_names: options.ClassNames = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a stratified random sample of a class map, for assess.

    Example: hypermargin sample map.tif --count 500 -o points.gpkg
    """
    with console.show_progress() as progress:
        from hypermargin.workflows.assessment.sample import sample

        result = sample(
            class_map,
            output,
            count=count,
            nodata=nodata,
            class_names=class_names,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    console.print_notes(result.notes)
    if as_json:
        console.print_json(result.summary())
        return
    console.print_table(
        ["Class", "Value", "Pixels", "Points"],
        [
            [row["name"], row["value"], f"{row['pixels']:,}", f"{row['points']:,}"]
            for row in result.classes
        ],
    )
    print()
    console.print_text(
        "Fill in each point's reference_class with a class's name or value, without looking at "
        "the map or the field stratum. Then run hypermargin assess."
    )
    console.print_outputs(result.outputs)
