"""`submit`, `status`, `logs` and `stop`, and the `cluster` commands that start nodes."""

import shlex
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from fuzzy_rllib.cli.options import JsonOption, StoreOption, TrackingUriOption, print_json
from fuzzy_rllib.cli.sweeps import CpusOption, SetOption, SweepArgument, ending_cleanly
from fuzzy_rllib.errors import InputError

if TYPE_CHECKING:
    from fuzzy_rllib.cluster.nodes import Node

app = typer.Typer()
nodes = typer.Typer(no_args_is_help=True, help="Start the nodes of a Ray cluster. Each runs until Ctrl-C.")
app.add_typer(nodes, name="cluster")

AddressOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The cluster's dashboard.", show_default="RAY_API_SERVER_ADDRESS"),
]
_NAME = typer.Argument(metavar="NAME", help="A sweep's name, its file, or a job's id.")
HostOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="This machine's address, if it has several.")
]
DashboardPortOption = Annotated[
    int,
    typer.Option(min=0, max=65535, metavar="P", help="For `submit` and the dashboard; 0 takes a free one."),
]
ResourceOption = Annotated[
    list[str] | None,
    typer.Option(
        "--resource", metavar="NAME=AMOUNT", help="For a sweep's `resources.custom`. May be repeated."
    ),
]


@app.command()
def submit(
    sweep: SweepArgument,
    address: AddressOption = None,
    overrides: SetOption = None,
    cpus: CpusOption = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Run a sweep as a job on a Ray cluster.

    Submitting it again after it has ended trains what is missing.
    """
    from fuzzy_rllib.cluster import submitting

    with redirect_stdout(sys.stderr):  # the user's modules may print
        job = submitting.submit(
            sweep, overrides or (), address=address, cpus=cpus, store=store, tracking_uri=tracking_uri
        )
    if as_json:
        print_json(job)
    else:
        from fuzzy_rllib.cli.sweep_views import print_submitted
        from fuzzy_rllib.tracking.store import Store

        print_submitted(job, Store(store, tracking_uri))


@app.command()
def status(
    name: Annotated[str | None, _NAME] = None, address: AddressOption = None, as_json: JsonOption = False
) -> None:
    """Show the sweeps on a cluster, or every attempt of one."""
    from fuzzy_rllib.cli.job_views import print_attempts
    from fuzzy_rllib.cluster import managing

    (print_json if as_json else print_attempts)(managing.status(name, address=address))


@app.command()
def logs(
    name: Annotated[str, _NAME],
    address: AddressOption = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the job ends; exit 1 unless it finished.")
    ] = False,
) -> None:
    """Print what a submitted sweep has printed. Ctrl-C leaves it running."""
    from fuzzy_rllib.cli.job_views import harmless
    from fuzzy_rllib.cluster import managing

    for line in managing.logs(name, address=address, follow=follow):
        print(harmless(line), flush=True)
    if follow and managing.status(name, address=address)[-1]["state"] != "finished":
        raise typer.Exit(1)


@app.command()
def stop(name: Annotated[str, _NAME], address: AddressOption = None, as_json: JsonOption = False) -> None:
    """Stop a submitted sweep. Finished runs are kept, and submitting it again trains the rest."""
    from fuzzy_rllib.cli.job_views import print_attempts
    from fuzzy_rllib.cluster import managing

    row = managing.stop(name, address=address)
    print_json(row) if as_json else print_attempts([row])


@nodes.command()
def head(
    host: HostOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="For workers to join.")] = 6379,
    dashboard_port: DashboardPortOption = 8265,
    cpus: Annotated[int, typer.Option(min=0, metavar="N", help="Cores to train on here as well.")] = 0,
    resources: ResourceOption = None,
) -> None:
    """Start a cluster's head, which takes sweeps and hands their cohorts to the workers."""
    from fuzzy_rllib.cluster import nodes, tokens

    def welcome(node: "Node") -> str:
        return (
            f"The head is up. Give its token, from {tokens.token_source()}, to each worker and client.\n"
            f"  fuzzy-rllib cluster worker --address {node.head}\n"
            f"  fuzzy-rllib submit SWEEP --address {node.dashboard} --tracking-uri URI"
        )

    _hold(nodes.head(host, port, dashboard_port, cpus, _amounts(resources)), welcome)


@nodes.command()
def worker(
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="The head, as it prints itself.")],
    host: HostOption = None,
    cpus: CpusOption = None,
    resources: ResourceOption = None,
) -> None:
    """Add this machine to a cluster. It needs the head's token, and no shared files."""
    from fuzzy_rllib.cluster import nodes
    from fuzzy_rllib.execution.pool import usable_cpus

    starting = nodes.worker(address, host, usable_cpus(cpus), _amounts(resources))
    _hold(starting, lambda node: f"This worker, {node.host}, has joined {node.head}.")


@nodes.command()
def local(
    dashboard_port: DashboardPortOption = 8265, cpus: CpusOption = None, resources: ResourceOption = None
) -> None:
    """Start a throwaway cluster that only this machine reaches, for trying `submit`."""
    from fuzzy_rllib.cluster import nodes
    from fuzzy_rllib.execution.pool import usable_cpus

    def welcome(node: "Node") -> str:
        submit = shlex.join(["fuzzy-rllib", "submit", "quickstart", "--address", str(node.dashboard)])
        return f"The cluster is up. In another terminal, try:\n  {submit}"

    _hold(nodes.head("127.0.0.1", 0, dashboard_port, usable_cpus(cpus), _amounts(resources)), welcome)


@nodes.command(hidden=True)
def job(request_address: str) -> None:
    """What `submit` has the head run."""
    from fuzzy_rllib.cluster.job import carry_out, store_of, take_request

    with ending_cleanly("Stopped. Finished runs are kept; submitting the sweep again trains the rest."):
        request = take_request(request_address)
        summary = carry_out(request, store := store_of(request))
    from fuzzy_rllib.cli.sweep_views import print_ending

    print_ending(summary, request.sweep, request.overrides, store)
    if problems := summary["problems"]:  # as the log's last line, `status` shows it
        sys.exit(
            f"\nThe sweep has ended, but {len(problems)} of its {summary['runs']} runs failed or diverged."
        )


def _hold(starting: AbstractContextManager["Node"], welcome: Callable[["Node"], str]) -> None:
    with ending_cleanly("The node has stopped."), starting as node:
        print(f"{welcome(node)}\nCtrl-C stops it.", flush=True)
        node.wait()


def _amounts(arguments: list[str] | None) -> dict[str, float]:
    from fuzzy_rllib.execution.resources import Resources

    amounts: dict[str, float] = {}
    for argument in arguments or ():
        name, _, amount = argument.partition("=")
        try:
            amounts |= Resources(custom={name.strip(): float(amount)}).custom
        except ValueError:
            raise InputError(
                f"--resource should be a name of your own and an amount, such as licence=2, not {argument!r}."
            ) from None
    return amounts
