"""``hypermargin select``."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hypermargin.cli import console, options
from hypermargin.cli.options import make_option

if TYPE_CHECKING:
    from hypermargin.workflows.select.result import Selection

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="A table, or the files of one scene.")
]
Labels = Annotated[str | None, make_option("--labels", "FILE", "A scene's labels.")]
Target = Annotated[str | None, make_option("--target", "COLUMN", "A table's column of classes.")]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="SUBSET.json", help="Write the subset, for --bands or --columns."
    ),
]
Search = Annotated[
    str,
    make_option(
        "--search",
        "NAME",
        "ranking, forward, backward, floating_forward, floating_backward, plus_minus, "
        "bidirectional, beam, exhaustive, branch_and_bound, approximate_branch_and_bound, "
        "random_sequential or genetic.",
    ),
]
Criterion = Annotated[
    str,
    make_option(
        "--criterion",
        "NAME",
        "Wrappers: proximal, svm and, for tables, additive. Filters: euclidean, scatter, "
        "bhattacharyya, jeffries_matusita, correlation, mutual_information, mrmr, "
        "joint_information.",
    ),
]
Count = Annotated[
    int | None, make_option("--count", "N", "How many to select. Default: automatic.")
]
MaxCount = Annotated[
    int, typer.Option("--max-count", metavar="N", min=1, help="The largest automatic count.")
]
Force = Annotated[
    list[str] | None, make_option("--force", "LIST", "Bands or columns that must be selected.")
]
Method = Annotated[
    str | None,
    make_option("--method", "NAME", "For a table, the method of fit that tests the subset."),
]
Folds = Annotated[int, make_option("--folds", "N", "Repeats of the search, to estimate accuracy.")]
Estimate = Annotated[bool, typer.Option(help="Estimate accuracy on data held out of the search.")]
TimeBudget = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", min=0, help="Time limit of the search; keeps the best so far."),
]
Checkpoint = Annotated[
    Path | None, make_option("--checkpoint", "FOLDER", "Record scores here, and resume from them.")
]
Plot = Annotated[
    Path | None, make_option("--plot", "FILE.png", "Plot score against size, and the chosen bands.")
]


def run_command(
    *,
    inputs: Inputs,
    labels: Labels = None,
    target: Target = None,
    output: Output = None,
    search: Search = "floating_forward",
    criterion: Criterion = "proximal",
    count: Count = None,
    max_count: MaxCount = 50,
    force: Force = None,
    method: Method = None,
    folds: Folds = 4,
    estimate: Estimate = True,
    time_budget: TimeBudget = None,
    checkpoint: Checkpoint = None,
    scene_flags: options.SceneFlags,
    table_flags: options.TableFlags,
    dialect_flags: options.DialectFlags,
    plot: Plot = None,
    report: options.Report = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Select a small subset of informative bands or columns.

    Give a scene with --labels, or a table with --target.
    """
    from hypermargin.workflows.select.run import select

    with console.show_progress() as progress:
        result = select(
            inputs,
            labels,
            output,
            target=target,
            search=search,
            criterion=criterion,
            count=count,
            max_count=max_count,
            force=force,
            method=method,
            folds=folds,
            estimate=estimate,
            time_budget=time_budget,
            checkpoint=checkpoint,
            plot=plot,
            report=report,
            seed=seed,
            overwrite=overwrite,
            command=console.get_command_line(),
            progress=progress,
            **asdict(scene_flags),
            **asdict(table_flags),
            **asdict(dialect_flags),
        )
    console.print_notes(result.notes)
    output_paths = {"subset": output, "plot": plot, "report": report}
    if as_json:
        console.print_json(result.summary() | output_paths)
        return
    _print_result(result)
    console.print_outputs(output_paths)
    if output:
        usage = "classify --bands" if result.bands else "fit --columns"
        print(f"Use it with: hypermargin {usage} {output} ...")


def _print_result(result: Selection) -> None:
    print(
        f"{result.title}, by {result.search} search and the {result.criterion} criterion "
        f"({result.selector.n_subsets_:,} subsets scored)\n"
    )
    console.print_table(*result.format_feature_table())
    print()
    if result.estimates:
        console.print_table(*result.format_accuracy_table())
    console.print_text(result.nested_cv.description)
    print()
