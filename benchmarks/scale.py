"""How `run` and the record scale: `python benchmarks/scale.py [short] [server] [long] [reading]`.

short    200 and 2,000 short PPO runs through the real command, in cohorts of ten: time and memory.
server   The same with 200 runs, stored on the team server.
long     Two rounds of long cohorts: the share of a core's time that goes into training.
reading  `results`, `compare` and `report` on 1,000 and 10,000 made-up runs.

Rates are taken between the storing of the first round of cohorts and that of the last, so without start-up.
"""

import argparse
import json
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import joblib
import numpy as np
import psutil
from store import SEEDS, cpu_seconds, empty_store, print_costs

PARTS = ("short", "server", "long", "reading")
SHORT = {"env_steps": 320, "rollout_steps": 32, "num_envs": 2, "minibatch_size": 32, "epochs": 1}
COHORT_SECONDS = 30
"""The length of cohort for which the cores that one driver can feed are stated."""


@dataclass
class Measured:
    seconds: float
    """The whole command's."""
    stored: np.ndarray
    """[cohorts]: when each was stored, in order."""
    training: np.ndarray
    """[cohorts]: for how many seconds each trained."""
    samples: np.ndarray
    """[moments, 6]: time; CPU seconds of the command, Tune's driver, the server; bytes of the first two."""

    def per_cohort(self, workers: int) -> np.ndarray:
        """Seconds of wall time, and of CPU time in the command, Tune's driver and the server."""
        moments = self.stored[:workers].mean(), self.stored[-workers:].mean()
        first, last = (
            [np.interp(at, self.samples[:, 0], each) for each in self.samples.T[:4]] for at in moments
        )
        return np.subtract(last, first) / (len(self.stored) - workers)


def measure(
    cohorts: int, algorithm: dict, workers: int, on_a_server: bool = False, **keys: object
) -> Measured:
    rates = [0.001 + 1e-6 * index for index in range(cohorts)]
    sweep = {"name": "scale", "env": "CartPole-v1", "seeds": SEEDS, "policy": "tsk", "compile": False, **keys}
    sweep |= {"algorithm": {"name": "ppo", **algorithm}, "variants": {"v": {"grid": {"algorithm.lr": rates}}}}
    with empty_store(on_a_server) as (store, server), TemporaryDirectory() as folder, TemporaryFile() as log:
        (file := Path(folder, "scale.yaml")).write_text(json.dumps(sweep))
        words = [sys.executable, "-m", "fuzzy_rllib", "run", file, "--cpus", str(workers)]
        started = time.monotonic()
        command = psutil.Popen(words, env=os.environ | store.environment(), stdout=log, stderr=log)
        samples = watch(command, server)
        seconds = time.monotonic() - started
        log.seek(0)
        assert command.returncode == 0, log.read().decode()
        stored = store.read("scale")
        assert stored.statuses() == {"finished": cohorts * SEEDS}
        entries = stored.experiment.entries("run")
        ends = sorted(
            (max(entries[run.identity].changed for run in runs) / 1000, sum(run.seconds for run in runs))
            for runs in (stored.runs(variant.name) for variant in stored.plan.variants)
        )
    return Measured(seconds, *np.transpose(ends), samples)


def watch(command: psutil.Popen, server: psutil.Process | None) -> np.ndarray:
    samples, driver, driver_seconds = [], None, 0.0
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            # Tune's driver is the process that started Ray.
            driver = driver or next(
                (each.parent() for each in command.children(True) if each.name() == "raylet"), None
            )
            driver_bytes = 0
            if driver and driver.is_running():
                driver_seconds, driver_bytes = sum(driver.cpu_times()[:2]), driver.memory_info().rss
            seconds = [sum(command.cpu_times()[:2]), driver_seconds, cpu_seconds(server) if server else 0]
            samples.append([time.time(), *seconds, command.memory_info().rss, driver_bytes])
        time.sleep(0.25)
    return np.array(samples)


def print_short(cases: list[tuple[int, bool]], workers: int) -> None:
    print(
        "| Store | Runs | Whole command, s | Time a run, ms | Peak memory, MB: command, Tune"
        f" | CPU a cohort, ms: command, Tune, server | Cores fed with {COHORT_SECONDS} s cohorts |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    short = {
        "env": {"id": "CartPole-v1", "kwargs": {"max_episode_steps": 10}},
        "evaluation": {"episodes": 10},
    }
    for runs, on_a_server in cases:
        measured = measure(runs // SEEDS, SHORT, workers, on_a_server, **short)
        wall, command, tune, server = measured.per_cohort(workers)
        cells = [
            "Team server" if on_a_server else "Folder",
            f"{runs:,}",
            f"{measured.seconds:.0f}",
            f"{1000 * wall / SEEDS:.0f}",
            ", ".join(f"{peak / 1e6:.0f}" for peak in measured.samples[:, 4:].max(axis=0)),
            ", ".join(f"{1000 * each:.0f}" for each in (command, tune, server) if each),
            f"{COHORT_SECONDS / max(command + server, tune):.0f}",  # the writer waits for each answer
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def print_long(env_steps: int, workers: int) -> None:
    measured = measure(2 * workers, {"env_steps": env_steps}, workers)
    training = measured.training[-workers:].mean()
    steady = training / (measured.per_cohort(workers)[0] * workers)
    whole = measured.training.sum() / (measured.seconds * workers)
    print("| Cores | A cohort, s | Training, of a cohort's turn | Training, of the whole command |")
    print(f"|--:|--:|--:|--:|\n| {workers} | {training:.0f} | {steady:.1%} | {whole:.1%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all")
    parser.add_argument("--cpus", type=int, default=min(joblib.cpu_count(), 4))
    parser.add_argument("--env-steps", type=int, default=409_600, help="of a long cohort")
    arguments = parser.parse_args()
    if not (parts := set(arguments.parts or PARTS)) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    cases = [(200, False), (2000, False)] * ("short" in parts) + [(200, True)] * ("server" in parts)
    if cases:
        print_short(cases, arguments.cpus)
    if "long" in parts:
        print()
        print_long(arguments.env_steps, arguments.cpus)
    if "reading" in parts:
        print()
        print_costs([1000, 10_000])


if __name__ == "__main__":
    main()
