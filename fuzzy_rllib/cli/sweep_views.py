"""What `plan`, `run` and `submit` print for people."""

import json
import shlex
import sys
from typing import Any

import typer

from fuzzy_rllib.answers.tables import as_text, printable, table_of
from fuzzy_rllib.answers.wording import counted, number
from fuzzy_rllib.cli.answers import print_comparison
from fuzzy_rllib.sweep.problems import listed
from fuzzy_rllib.tracking.faults import StoreError
from fuzzy_rllib.tracking.store import Store

_WIDEST_ALIGNED_COMMAND = 70
_TALLIES = {"done": "done", "to_train": "to train", "to_evaluate": "to evaluate again"}


def print_plan(plan: dict[str, Any]) -> None:
    variants = plan["variants"]
    tallies = {key: words for key, words in _TALLIES.items() if plan[key]}
    work = ", ".join(f"{plan[key]:,} {words}" for key, words in tallies.items())
    size = f"{counted(len(variants), 'variant')}, {counted(plan['runs'], 'run')}"
    typer.secho(printable(f"{plan['name']}: {size} ({work})"), bold=True)
    rows = [_row(variant) | {words: variant[key] for key, words in tallies.items()} for variant in variants]
    print(f"\n{as_text(table_of(rows))}")
    _print_section("Compilation", _compilation(plan))
    _print_section("Searches", [_search(variant) for variant in variants if variant["search"]])
    _print_section("Families of comparisons", [_family(family) for family in plan["families"]])
    _print_section("Changed since the last run", _changes(plan))
    _print_section("Estimate", _estimate(plan["estimate"]) if "estimate" in plan else [])
    _print_section("Warnings", plan["warnings"])


def print_ending(summary: dict[str, Any], sweep: str, overrides: list[str], store: Store) -> None:
    """The comparison, then the commands that lead on from it."""
    name, problems = summary["name"], summary["problems"]
    try:
        print_comparison(store.read(name))
    except StoreError as error:
        print(f"The sweep is stored, but its comparison cannot be shown now. {error}", file=sys.stderr)
    if summary["model"]:
        print(printable(f"It is registered as {summary['model']}"))
    commands = {
        "the report, with curves and rules": _command("report", name, "--out", "report.html", *store.flags),
        "every run, in MLflow": shlex.join(["fuzzy-rllib", "ui", *store.flags])
        if store.folder
        else store.uri,
    }
    if len(problems) < summary["runs"]:
        commands["the winner, ready to deploy"] = _command("pull", name, "--out", "policy", *store.flags)
    if problems:
        run = f"--variant={problems[0]['variant']}", f"--seed={problems[0]['seed']}"
        settings = [word for override in overrides for word in ("--set", override)]
        purpose = f"the first run that {problems[0]['status']}, in this terminal"
        commands[purpose] = _command("run", sweep, *settings, "--debug", *run)
    _print_next(commands)


def print_submitted(job: dict[str, Any], store: Store) -> None:
    name, cluster = job["name"], ("--address", job["address"])
    size = counted(job["runs"], "run")
    typer.secho(printable(f"{name}: {size}, under way as the job {job['job']}"), bold=True)
    print(printable(f"Shipped: {listed(job['files'])}. Results go to {job['store']}."))
    _print_section("Warnings", job["warnings"])
    _print_next(
        {
            "how it is doing": _command("status", name, *cluster),
            "its progress, then the comparison": _command("logs", name, *cluster, "--follow"),
            "the scores so far": _command("results", name, *store.flags),
        }
    )


def print_debugged(run: dict[str, Any]) -> None:
    ending = f"{run['status']}: {run['reason']}" if run["reason"] else run["status"]
    print(printable(f"{run['variant']}, seed {run['seed']}, {ending}"))
    if rows := [{"condition": condition} | scores for condition, scores in run["test"].items()]:
        print(f"\n{as_text(table_of(rows))}")


def _row(variant: dict[str, Any]) -> dict[str, Any]:
    settings = variant["settings"]
    return {
        "variant": variant["name"],
        "algorithm": settings["algorithm"]["name"],
        "policy": settings["policy"]["name"],
        "rules": variant["rules"],
        "parameters": variant["parameters"],
        "seeds": len(variant["seeds"]),
    }


def _compilation(plan: dict[str, Any]) -> list[str]:
    if names := [variant["name"] for variant in plan["variants"] if variant["settings"].get("compiled")]:
        return [f"on, for {listed(names)}"]
    return ["off; `compile: true` trains PPO and DQN faster, after about 20 s a variant to compile"]


def _search(variant: dict[str, Any]) -> str:
    search = variant["search"]
    size = f"{counted(search['trials'], 'trial')} on {counted(len(search['seeds']), 'tuning seed')}"
    if winner := search["winner"]:
        values = ", ".join(f"{key}={_value(value)}" for key, value in winner["values"].items())
        won = f"trial {winner['number']} won with {number(winner['score'])}"
        return f"{variant['name']}: {size}; {won} ({values})"
    return f"{variant['name']}: {size}, over {', '.join(search['space'])}; {search['done']:,} done"


def _family(family: dict[str, Any]) -> str:
    size = counted(len(family["comparisons"]), "comparison")
    return f"{family['name']}: {size}; significance needs {family['seeds_needed']} seeds or more"


def _changes(plan: dict[str, Any]) -> list[str]:
    """A line per change, with the variants that it touches."""
    touched: dict[str, list[str]] = {}
    for variant in plan["variants"]:
        for change in variant["changes"]:
            values = f"{_value(change['old'])} -> {_value(change['new'])}"
            words = "changed" if change["old"] == change["new"] else values
            touched.setdefault(f"{change['setting']}: {words}", []).append(variant["name"])
    lines = [
        f"{change}  ({'every variant' if len(names) == len(plan['variants']) else listed(names)})"
        for change, names in touched.items()
    ]
    return lines + ([f"no longer in the sweep: {listed(plan['dropped'])}"] if plan["dropped"] else [])


def _estimate(estimate: dict[str, Any]) -> list[str]:
    if not estimate["workers"]:
        return ["There is nothing to do."]
    least, most = map(_duration, estimate["seconds"])
    return [
        f"{least} to {most} on {counted(estimate['workers'], 'worker')}, plus start-up"
        " (the longer if every evaluation episode reaches its time limit)",
        f"{estimate['memory_bytes'] / 1e9:.1f} GB of memory",
    ]


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def _value(value: Any) -> str:
    if isinstance(value, list) and len(value) > 3 and value == list(range(len(value))):
        return f"0..{len(value) - 1}"
    return json.dumps(value, ensure_ascii=False)


def _command(command: str, subject: str, *options: str) -> str:
    words = [*options, "--", subject] if subject.startswith("-") else [subject, *options]
    return shlex.join(["fuzzy-rllib", command, *words])


def _print_next(commands: dict[str, str]) -> None:
    width = min(max(map(len, commands.values())), _WIDEST_ALIGNED_COMMAND)
    _print_section("Next", [f"{command:{width}}  # {purpose}" for purpose, command in commands.items()])


def _print_section(title: str, lines: list[str]) -> None:
    if lines:
        typer.secho(f"\n{title}", bold=True)
        print(*(f"  {printable(line)}" for line in lines), sep="\n")
