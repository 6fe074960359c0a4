"""`plan` and `run`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Annotated

import typer

from fuzzy_rllib.cli.options import JsonOption, StoreOption, TrackingUriOption, print_json
from fuzzy_rllib.errors import InputError

app = typer.Typer()

SweepArgument = Annotated[
    str, typer.Argument(metavar="SWEEP", help="A sweep file, or a shipped sweep's name.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting in every variant. May be repeated."),
]
CpusOption = Annotated[
    int | None, typer.Option("--cpus", metavar="N", help="The most cores to train on.", show_default="all")
]


@app.command()
def plan(
    sweep: SweepArgument,
    overrides: SetOption = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Train for a moment, to tell the time and memory needed.")
    ] = False,
    cpus: CpusOption = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Check a sweep, and show what it would run and what is already done."""
    from fuzzy_rllib.running import preview

    with redirect_stdout(sys.stderr):  # the user's modules may print
        described = preview.plan(
            sweep, overrides or (), estimate=estimate, cpus=cpus, store=store, tracking_uri=tracking_uri
        )
    if as_json:
        print_json(described)
    else:
        from fuzzy_rllib.cli.sweep_views import print_plan

        print_plan(described)


@app.command()
def run(
    sweep: SweepArgument,
    overrides: SetOption = None,
    cpus: CpusOption = None,
    as_json: JsonOption = False,
    debug: Annotated[
        bool, typer.Option("--debug", help="Train one run in this process, for breakpoints. Records nothing.")
    ] = False,
    variant: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variant for --debug.", show_default="the first")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The seed for --debug.", show_default="the first")
    ] = None,
    store: StoreOption = None,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Train what is missing of a sweep, then compare its variants.

    Running it again resumes or extends the sweep.
    """
    overrides = overrides or []
    if debug:
        raise typer.Exit(_debug(sweep, overrides, variant, seed, as_json))
    if variant is not None or seed is not None:
        raise InputError(
            "--variant and --seed choose the run for --debug. To change seeds, use --set seeds=N."
        )
    from fuzzy_rllib.running import starting

    farewell = "Interrupted. Finished runs are kept; the same command trains the rest."
    with ending_cleanly(farewell), redirect_stdout(sys.stderr):
        summary = starting.run(sweep, overrides, cpus=cpus, store=store, tracking_uri=tracking_uri)
    if as_json:
        print_json(summary)
    else:
        from fuzzy_rllib.cli.sweep_views import print_ending
        from fuzzy_rllib.tracking.store import Store

        print_ending(summary, sweep, overrides, Store(store, tracking_uri))
    raise typer.Exit(1 if summary["problems"] else 0)


@contextmanager
def ending_cleanly(farewell: str) -> Iterator[None]:
    """SIGTERM and SIGHUP unwind, as Ctrl-C does, and Ray's end is told without a traceback."""
    from fuzzy_rllib.execution.local_ray import RayStoppedError

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` ignores SIGHUP
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        with suppress(OSError):  # after SIGHUP there is no terminal
            print(farewell, file=sys.stderr)
        raise
    except RayStoppedError as error:
        sys.exit(f"Error: {error}")


def _debug(sweep: str, overrides: list[str], variant: str | None, seed: int | None, as_json: bool) -> int:
    from fuzzy_rllib.cli.sweep_views import print_debugged
    from fuzzy_rllib.running import debugging

    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        row = debugging.debug(sweep, overrides, variant=variant, seed=seed)
    (print_json if as_json else print_debugged)(row)
    return 0 if row["status"] == "finished" else 1
