"""What storing and reading a sweep costs, in CPU time: `python benchmarks/store.py [RUNS]...`.

The runs are made up and as large as a short PPO run: 30 settings, 16 curve points of 4 values, and 100 test
episodes. Each command is timed in a process of its own, imports included.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fuzzy_rllib import records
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
    with store.writing(plan) as writer:
        started = time.process_time()
        for variant in plan.variants:
            writer.start(variant, range(SEEDS))
            for seed in range(SEEDS):
                values = [dict(zip(_CURVES, rng.random(4).tolist(), strict=True)) for _ in range(16)]
                points = [records.CurvePoint(seed, 2048 * k, 320 * k, each) for k, each in enumerate(values)]
                test = {"default": {"return": rng.normal(400, 30, 100).tolist()}}
                evaluation = records.Evaluation({"default": {"return": rng.normal(400, 3)}}, test)
                writer.log_points(variant, points)
                writer.finish(variant, records.RunOutcome(seed, training, evaluation))
    return time.process_time() - started


def command_seconds(store: Store, *words: str) -> float:
    program = [sys.executable, "-c", "from fuzzy_rllib.cli import main; main()"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*program, *words, *store.flags], check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="*", default=[40, 200, 2000])
    print("| Runs | Storing, ms a run | `results`, s | `compare`, s | `report`, s |\n|--:|--:|--:|--:|--:|")
    for runs in parser.parse_args().runs:
        with TemporaryDirectory() as folder:
            store = Store(folder)
            per_run = write(store, made_up_plan(runs)) / runs
            commands = (["results"], ["compare"], ["report", "--out", str(Path(folder, "report.html"))])
            seconds = [f"{command_seconds(store, *words, 'benchmark'):.1f}" for words in commands]
        print(f"| {runs:,} | {1000 * per_run:.0f} | {' | '.join(seconds)} |", flush=True)


if __name__ == "__main__":
    main()
