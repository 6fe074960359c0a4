"""What storing and reading a sweep costs: `python benchmarks/store.py [--server] [RUNS]...`.

The runs are made up and as large as a short PPO run: 30 settings, 16 curve points of 4 values, 100 test
episodes and 7 files. Times are CPU times, the server's included. Each command runs in a process of its own,
imports included, and must give every row.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from fuzzy_rllib import records
from fuzzy_rllib.tracking.server.throwaway import throwaway_server
from fuzzy_rllib.tracking.store import Store

SEEDS = 10
_CURVES = ("validation/return", "train/return", "train/policy_loss", "train/value_loss")


def made_up_plan(runs: int) -> records.Plan:
    settings = {"env": {"id": "CartPole-v1"}, "policy": {}, "algorithm": {f"key{k}": k for k in range(29)}}
    variants = [
        records.Variant(
            name=f"variant{index}",
            settings=settings,
            runs=[
                records.PlannedRun(seed=seed, identity=f"{index}-{seed}", evaluation_identity="0")
                for seed in range(SEEDS)
            ],
            rules=None,
            parameters=100,
            metrics={"return": "max"},
            conditions=["default"],
        )
        for index in range(runs // SEEDS)
    ]
    names, subject = [variant.name for variant in variants], {"condition": "default", "metric": "return"}
    comparisons = [records.Comparison(variant=name, baseline=names[0], **subject) for name in names[1:]]
    return records.Plan(
        name="benchmark",
        source="",
        overrides=[],
        variants=variants,
        families=[records.Family(name="all", comparisons=comparisons)],
        select=records.Selection(variants=names, **subject),
        warnings=[],
    )


def write(store: Store, plan: records.Plan) -> float:
    """Seconds for the runs, without loading MLflow and creating the store."""
    rng = np.random.default_rng(0)
    training = records.Training("finished", None, 32768, 5120, 1.0, 100, None, "0" * 64, bytes(2000))
    files = {f"file{number}.json": bytes(2000) for number in range(3)}
    with store.writing(plan) as writer:
        started = cpu_seconds(psutil.Process())
        for variant in plan.variants:
            writer.start(variant, range(SEEDS))
            for seed in range(SEEDS):
                values = [dict(zip(_CURVES, rng.random(4).tolist(), strict=True)) for _ in range(16)]
                points = [records.CurvePoint(seed, 2048 * k, 320 * k, each) for k, each in enumerate(values)]
                test = {"default": {"return": rng.normal(400, 30, 100).tolist()}}
                evaluation = records.Evaluation({"default": {"return": rng.normal(400, 3)}}, test)
                writer.log_points(variant, points)
                writer.finish(variant, records.RunOutcome(seed, training, evaluation, files=files))
    return cpu_seconds(psutil.Process()) - started


def cpu_seconds(process: psutil.Process) -> float:
    """Of a process and all its descendants, living or ended."""
    seconds = 0.0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(each.cpu_times()[:4])
    return seconds


@contextmanager
def empty_store(on_a_server: bool) -> Iterator[tuple[Store, psutil.Process | None]]:
    """With the server's process, if there is one."""
    if on_a_server:
        with throwaway_server() as server:
            address = server.address.replace("://", f"://admin:{server.password}@")
            yield Store(tracking_uri=address), psutil.Process(server.process.pid)
    else:
        with TemporaryDirectory() as folder:
            yield Store(folder), None


def timed_command(store: Store, *words: str) -> tuple[float, bytes]:
    before, program = cpu_seconds(psutil.Process()), [sys.executable, "-m", "fuzzy_rllib"]
    output = subprocess.check_output([*program, *words], env=os.environ | store.environment())
    return cpu_seconds(psutil.Process()) - before, output


def print_costs(sizes: list[int], on_a_server: bool = False) -> None:
    print("| Store | Runs | Storing, ms a run | `results`, s | `compare`, s | `report`, s |")
    print("|---|--:|--:|--:|--:|--:|")
    for runs in sizes:
        with empty_store(on_a_server) as (store, _), TemporaryDirectory() as folder:
            plan, page = made_up_plan(runs), Path(folder, "report.html")
            per_run = write(store, plan) / runs
            results, rows = timed_command(store, "results", plan.name, "--json")
            assert [row["status"] for row in json.loads(rows)] == ["finished"] * runs
            compare, rows = timed_command(store, "compare", plan.name, "--json")
            assert [row["n"] for row in json.loads(rows)] == [SEEDS] * (len(plan.variants) - 1)
            report, _ = timed_command(store, "report", plan.name, "--out", str(page))
            assert set(re.findall(r"variant\d+", page.read_text())) >= {each.name for each in plan.variants}
        cells = [
            f"{runs:,}",
            f"{1000 * per_run:.1f}",
            *(f"{each:.1f}" for each in (results, compare, report)),
        ]
        print(f"| {'Team server' if on_a_server else 'Folder'} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="*", default=[50, 500])
    parser.add_argument("--server", action="store_true", help="use a team server on PostgreSQL")
    arguments = parser.parse_args()
    print_costs(arguments.runs, arguments.server)


if __name__ == "__main__":
    main()
