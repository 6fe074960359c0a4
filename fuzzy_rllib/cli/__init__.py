"""The `fuzzy-rllib` command. Each command parses its arguments, calls the library and prints.

Exit status: 0 done; 1 a run failed or diverged; 2 bad input; 130 Ctrl-C.
"""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from fuzzy_rllib.cli import answers, bundles, cluster, server, sweeps
from fuzzy_rllib.errors import InputError

app = typer.Typer(
    name="fuzzy-rllib",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # errors quote what the user typed, which is never markup
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for group in (sweeps, cluster, answers, bundles, server):
    app.add_typer(group.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("fuzzy-rllib"))
        raise typer.Exit


@app.callback()
def _program(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """From one sweep file to readable fuzzy controllers and evidence that holds over seeds.

    To see it work: fuzzy-rllib run quickstart
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    # Otherwise the collector searches torch's and MLflow's modules again and again, above all at exit.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="fuzzy-rllib")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
