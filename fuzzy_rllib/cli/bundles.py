"""The commands that make a bundle or work on one: `pull`, `explain`, `prune` and `evaluate`."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from fuzzy_rllib.cli.options import JsonOption, StoreOption, TrackingUriOption, print_json
from fuzzy_rllib.errors import InputError

app = typer.Typer()

BundleArgument = Annotated[
    Path, typer.Argument(metavar="BUNDLE", help="A folder that `pull` or `prune` wrote.")
]
OutOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write the bundle to.")]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace what an earlier command wrote there.")
]
_MOST_VALUES = 1000


def _option(metavar: str, description: str, default: str | bool = False, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=description, show_default=default)


@app.command()
def pull(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="A sweep's name, a run id, or an address like models:/NAME@champion."
        ),
    ],
    out: OutOption,
    variant: Annotated[str | None, _option("V", "Take this variant.", "the best")] = None,
    seed: Annotated[int | None, _option("S", "Take this seed.", "the best")] = None,
    overwrite: OverwriteOption = False,
    rl_module: Annotated[
        Path | None, _option("DIR", "Also write the checkpoint there as an RLModule.")
    ] = None,
    policy_class: Annotated[
        str | None, _option("MODULE:CLASS", "Your own policy's class, which --rl-module then imports.")
    ] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Write the best checkpoint as a bundle: ONNX, and for a rule base C, FLL and its rules in words."""
    from fuzzy_rllib.cli.bundle_views import print_pulled
    from fuzzy_rllib.deploy import pulling

    with _working():
        pulled = pulling.pull(
            name,
            out,
            variant=variant,
            seed=seed,
            overwrite=overwrite,
            rl_module=rl_module,
            policy_class=policy_class,
            store=store,
            tracking_uri=tracking_uri,
        )
    (print_json if as_json else print_pulled)(pulled)


@app.command()
def explain(
    bundle: BundleArgument,
    obs: Annotated[
        str | None, _option("NUMBERS", "Explain the action for this observation: 0.1,0,-0.05,0")
    ] = None,
    episode: Annotated[int | None, _option("N", "Explain this test episode, counted from 0.")] = None,
    condition: Annotated[
        str | None, _option("NAME", "Where episodes are played.", "the sweep's choice")
    ] = None,
    metric: Annotated[str, _option("NAME", "What a rule's absence is measured in.", True)] = "return",
    axes: Annotated[
        str | None, _option("X,Y", "The control surface's inputs.", "the two that matter most")
    ] = None,
    out: Annotated[Path | None, _option("FILE", "Also write an HTML page, with plots.")] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Explain one decision, one episode, or with neither the policy as a whole."""
    from fuzzy_rllib.deploy.explaining import examine

    shown = None if axes is None else [name.strip() for name in axes.split(",")]
    with _working():
        observation = None if obs is None else _numbers(obs)
        probe, explanation = examine(bundle, observation, episode, condition, metric, shown, out, overwrite)
    if as_json:
        print_json(explanation)
    else:
        from fuzzy_rllib.cli.bundle_views import print_explained

        print_explained(probe.policy.manifest, explanation, out)


@app.command()
def prune(
    bundle: BundleArgument,
    out: OutOption,
    rules: Annotated[int | None, _option("N", "Keep this many rules.")] = None,
    max_loss: Annotated[
        str | None, _option("LOSS", "Or keep as few as lose at most this much validation score: 2.5, or 5%.")
    ] = None,
    metric: Annotated[str | None, _option("NAME", "The score.", "the sweep's choice")] = None,
    condition: Annotated[str | None, _option("NAME", "Judge on this condition alone.", "all")] = None,
    episodes: Annotated[
        int | None, _option("N", "Validation episodes for each judgement.", "32 or more")
    ] = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="Let the remaining rules' conclusions be fitted anew.")
    ] = False,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a bundle with fewer rules, chosen on validation episodes and scored on test episodes."""
    from fuzzy_rllib.cli.bundle_views import print_pruned
    from fuzzy_rllib.deploy import pruning

    with _working():
        pruned = pruning.prune(
            bundle,
            out,
            rules=rules,
            max_loss=max_loss,
            metric=metric,
            condition=condition,
            episodes=episodes,
            refit=refit,
            overwrite=overwrite,
        )
    (print_json if as_json else print_pruned)(pruned)


@app.command()
def evaluate(
    bundle: BundleArgument,
    condition: Annotated[str | None, _option("NAME", "One of the bundle's conditions.", "all")] = None,
    changes: Annotated[
        list[str] | None,
        _option("KEY=VALUE", "Change a keyword of the plant. May be repeated.", False, "--set"),
    ] = None,
    env: Annotated[str | None, _option("ID", "Another environment with the same spaces.")] = None,
    vary: Annotated[
        str | None,
        _option("KEY=VALUES", "Score across a keyword: m=0.5:3:11 (from, to, count) or m=[1, 2, 4]."),
    ] = None,
    episodes: Annotated[int | None, _option("N", "How many episodes.", "the recorded test episodes")] = None,
    plot: Annotated[
        Path | None, _option("FILE", "Draw the scores across --vary: .png, .svg or .pdf.")
    ] = None,
    trajectories: Annotated[Path | None, _option("FILE", "Save every step as CSV.")] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score a bundle on its test episodes, under any condition or on a changed plant."""
    from fuzzy_rllib.deploy import evaluating

    with _working():
        rows = evaluating.evaluate(
            bundle,
            condition=condition,
            changes=dict(map(_change, changes or [])),
            env=env,
            vary=None if vary is None else _variation(vary),
            episodes=episodes,
            plot=plot,
            trajectories=trajectories,
            overwrite=overwrite,
        )
    if as_json:
        print_json(rows)
    else:
        from fuzzy_rllib.cli.bundle_views import print_evaluated

        print_evaluated(rows, [path for path in (plot, trajectories) if path])


@contextmanager
def _working() -> Iterator[None]:
    """Keeps what a user's plant prints out of the result, and gives two failures their exit status of 1."""
    from fuzzy_rllib.answers.winner import NoWinner
    from fuzzy_rllib.deploy.recording import ExportError

    try:
        with redirect_stdout(sys.stderr):
            yield
    except (NoWinner, ExportError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None


def _numbers(text: str) -> list[float]:
    """As typed, or as Python and NumPy print them."""
    try:
        return [float(word) for word in re.findall(r"[^\s,;\[\]()]+", text.replace("\N{MINUS SIGN}", "-"))]
    except ValueError:
        raise InputError(f"--obs should be numbers with commas between them, not {text!r}.") from None


def _change(argument: str) -> tuple[str, Any]:
    from fuzzy_rllib.sweep.layers import plain
    from fuzzy_rllib.sweep.reading import parse_override

    if "=" not in argument.strip("= "):
        raise InputError(
            f"--set should be a keyword of the plant and its value, such as m=2, not {argument!r}."
        )
    key, value = parse_override(argument)
    return key.removeprefix("env.kwargs."), plain(value)  # as `run --set` spells it


def _variation(argument: str) -> tuple[str, list[Any]]:
    import numpy as np

    key, _, text = (part.strip() for part in argument.partition("="))
    if key and text.startswith("["):
        return _change(argument)
    try:
        first, last, count = text.split(":")
        if key and 2 <= int(count) <= _MOST_VALUES and np.isfinite([float(first), float(last)]).all():
            values = [float(f"{value:.12g}") for value in np.linspace(float(first), float(last), int(count))]
            return key.removeprefix("env.kwargs."), [
                int(value) if value.is_integer() else value for value in values
            ]
    except ValueError:
        pass
    raise InputError(
        f"--vary should be KEY=FROM:TO:COUNT, such as m=0.5:3:11 with 2 to {_MOST_VALUES} values, or "
        f"KEY=[A, B, ...], not {argument!r}."
    )
