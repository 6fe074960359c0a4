"""A whole sweep, from the command to the comparison, beside the same sweep in stock Tune and RLlib.

    python benchmarks/sweep.py [--stock-seeds 1] [--cpus 2]

Stock Tune needs many minutes for all ten seeds, so by default it runs fewer. The time of its trials is then
scaled up to ten seeds, and that of its start and end is counted once. `--stock-seeds 10` scales nothing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from fuzzy_rllib.execution.local_ray import quiet_environment

SWEEP = Path(__file__).with_name("sweep.yaml")
SEEDS = 10


def timed(arguments: list[Any], **options: Any) -> tuple[float, str]:
    """The wall time of a Python command, and what it printed."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - started, done.stdout


def ours(cpus: int, compile: str, cache: str) -> float:
    with tempfile.TemporaryDirectory() as store:
        options = ["--store", store, "--cpus", cpus, "--set", f"compile={compile}"]
        return timed(
            ["-m", "fuzzy_rllib", "run", SWEEP, *options], env=os.environ | {"XDG_CACHE_HOME": cache}
        )[0]


def stock(cpus: int, seeds: int, tracked: bool) -> tuple[float, float]:
    """The seconds that it took, and those that it would take on all the seeds."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # short, for Ray's sockets
        tracking = [f"sqlite:///{home}/mlflow.db"] if tracked else []
        script = SWEEP.with_name("stock_sweep.py")
        environment = quiet_environment(Path(home)) | {"RAY_TMPDIR": home}
        seconds, output = timed([script, SWEEP, seeds, cpus, *tracking], env=environment, cwd=home)
    trials = float(output.splitlines()[-1])
    return seconds, seconds + trials * (SEEDS / seeds - 1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--stock-seeds", type=int, default=1, choices=range(1, SEEDS + 1), metavar="N")
    parser.add_argument("--cpus", type=int, default=2)
    arguments = parser.parse_args()
    cpus, seeds = arguments.cpus, arguments.stock_seeds

    print("| Sweep | Seconds | Against stock with MLflow | Against stock alone |\n|---|--:|--:|--:|")
    references = []
    for name, tracked in {"with its MLflow callback": True, "with no tracking": False}.items():
        measured, scaled = stock(cpus, seeds, tracked)
        references.append(scaled)
        basis = f" (scaled from {measured:.0f} s for {seeds} of {SEEDS} seeds)" if seeds < SEEDS else ""
        print(f"| stock Tune, {name}{basis} | {scaled:.0f} | | |", flush=True)
    rows = {"by default": "auto", "compiled, cold cache": "true", "compiled, warm cache": "true"}
    with tempfile.TemporaryDirectory() as cache:
        for name, compile in rows.items():
            seconds = ours(cpus, compile, cache)
            speed_ups = " | ".join(f"{reference / seconds:.1f}x" for reference in references)
            print(f"| fuzzy-rllib, {name} | {seconds:.1f} | {speed_ups} |", flush=True)


if __name__ == "__main__":
    main()
