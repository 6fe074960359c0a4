"""Runs the `compact_*` sweeps, and prints each one's test scores and what it cost.

    python benchmarks/compact.py [cartpole msd ...] [--store DIR] [--cpus N]

The cost is the processor time of all the command's processes, so it is that of what the store lacked.
"""

import argparse
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from statistics import mean, stdev

import psutil

import fuzzy_rllib

TASKS = ["cartpole", "msd", "mountaincar", "acrobot", "lunarlander", "lunarlander_continuous", "hopper"]


def core_seconds(command: list[str]) -> float:
    """Sampled, since the kernel does not count Ray's processes among the command's finished children."""
    process, spent = psutil.Popen(command, stdout=subprocess.DEVNULL), {}
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                spent[each] = sum(each.cpu_times()[:2])
        time.sleep(1)
    if process.returncode:
        sys.exit(process.returncode)
    return sum(spent.values())


def show(name: str, store: str) -> None:
    groups = defaultdict(list)
    for row in fuzzy_rllib.results(name, store=store):
        groups[row["variant"], row["condition"]].append(row)
    for (variant, condition), rows in groups.items():
        rules = sorted({row["rules"] for row in rows} - {None})
        for metric in ["mae", "energy"] if "mae" in rows[0]["metrics"] else ["return"]:
            scores = [row["metrics"][metric] for row in rows]
            spread = f"{mean(scores):.4g} ± {stdev(scores):.2g}, from {min(scores):.4g} to {max(scores):.4g}"
            print(f"  {variant} {rules or ''} {condition} {metric}: {spread}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--store", default="fuzzy-store")
    parser.add_argument("--cpus", default="1")
    arguments = parser.parse_args()
    for name in (f"compact_{task}" for task in arguments.tasks):
        run = ["run", name, "--store", arguments.store, "--cpus", arguments.cpus]
        print(f"{name}: {core_seconds([sys.executable, '-m', 'fuzzy_rllib', *run]) / 60:.1f} core-minutes")
        show(name, arguments.store)
