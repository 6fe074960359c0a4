"""The whole distillation study beside three seeds of its teacher alone in stock RLlib.

    python benchmarks/distillation.py [--cpus 1] [--store NEW_FOLDER]

The study is timed from the command to its report, on an empty store. Stock RLlib's time is extrapolated from
its step rate on one core, with its start-up, warm-up and evaluation left out.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from trainers import Workload, measure, stock_rllib

from fuzzy_rllib.sweep.planning import make_plan

STUDY = "msd_distillation"
STOCK_SEEDS = 3


def stock_seconds() -> float:
    teacher = next(variant for variant in make_plan(STUDY).variants if variant.name == "teacher")
    algorithm = teacher.settings["algorithm"]
    cost = measure(stock_rllib, Workload(teacher.settings, algorithm["learning_starts"] + 300, 1000))
    return STOCK_SEEDS * (algorithm["env_steps"] - algorithm["learning_starts"]) * cost.seconds_per_step


def study_seconds(cpus: int, kept_store: Path | None) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        store = kept_store or scratch
        command = [sys.executable, "-m", "fuzzy_rllib", "run", STUDY, "--store", store, "--cpus", str(cpus)]
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=sys.stderr)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cpus", type=int, default=1)
    parser.add_argument("--store", type=Path, help="keep the study's results in this new folder")
    arguments = parser.parse_args()
    cpus = arguments.cpus
    if arguments.store and arguments.store.exists():
        parser.error("--store should not exist yet, or the study would be resumed and not timed")

    stock, study = stock_seconds(), study_seconds(cpus, arguments.store)
    runs = sum(len(variant.runs) for variant in make_plan(STUDY).variants)
    print("| Work | Seconds |\n|---|--:|")
    print(f"| The whole study, {runs} runs, `--cpus {cpus}` | {study:,.0f} |")
    print(f"| {STOCK_SEEDS} seeds of the teacher in stock RLlib, extrapolated | {stock:,.0f} |")


if __name__ == "__main__":
    main()
