"""The ``hypermargin`` application: command registration and the entry point."""

import gc
import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from hypermargin import __version__
from hypermargin.cli.console import wrap_command
from hypermargin.cli.flag_groups import expand_flag_groups

_COMMAND_NAMES = (
    *("demo", "label", "classify", "sample", "assess", "evaluate"),
    *("fit", "predict", "select", "score", "info"),
)

# Plain help, because importing Rich would double the time that --help takes.
app = typer.Typer(
    rich_markup_mode=None,
    add_completion=False,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"hypermargin {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Class maps from hyperspectral scenes, readable risk models and band selection.

    Start with: hypermargin demo
    """


for _name in _COMMAND_NAMES:
    _command = import_module(f"hypermargin.cli.commands.{_name}").run_command
    app.command(_name)(wrap_command(expand_flag_groups(_command)))


def main() -> None:
    # Imports create many objects and no garbage, so frequent collections only delay the start.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a dash or a class name
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="hypermargin")
    finally:
        gc.freeze()  # skips the last collection, at exit
