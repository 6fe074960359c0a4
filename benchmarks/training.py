"""Training speed and memory beside stock RLlib, Stable-Baselines3, SBX and rejax, per seed, on one core.

    python benchmarks/training.py [--peers peers/bin/python] [--cohorts 10 1 3 50] [--only ppo]

Needs `pip install ".[benchmark]"`, and for SBX and rejax an environment that holds `benchmarks/peers.txt`.
The first compiled cohort starts from an empty cache, and the later ones find its library there.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import Cost, Workload
from trainers import DQN, PPO, cohort, measure, measure_peer, stable_baselines3, stock_rllib

TABLES = {"ppo": ("PPO, s per iteration", PPO, 2048), "dqn": ("DQN, ms per step and update", DQN, 1000)}
SMALL_REPLAY = 1000
# Any keyword turns off the array form of CartPole, which shows what an ordinary environment costs.
ONE_BY_ONE = {"env": {"id": "CartPole-v1", "kwargs": {"sutton_barto_reward": False}}}


def others(workload: Workload, peers: Path | None, seeds: int) -> Iterator[tuple[str, str, Cost]]:
    """Each row's name, its library and its cost."""
    yield "stock RLlib", "RLlib", measure(stock_rllib, workload)
    yield "Stable-Baselines3", "SB3", measure(stable_baselines3, workload)
    if not peers:
        return
    yield "SBX", "SBX", measure_peer(peers, "sbx", workload)
    yield "rejax, 1 seed", "rejax", measure_peer(peers, "rejax", workload)
    if workload is DQN:  # rejax draws a batch in time that grows with the replay, so show its best case too
        algorithm = DQN.settings["algorithm"] | {"replay_size": SMALL_REPLAY}
        small = DQN._replace(settings=DQN.settings | {"algorithm": algorithm})
        name = f"rejax, {seeds} seeds, replay of {SMALL_REPLAY:,}"
        yield name, "rejax, small replay", measure_peer(peers, "rejax", small, seeds)
    yield f"rejax, {seeds} seeds", "rejax", measure_peer(peers, "rejax", workload, seeds)


def ours(workload: Workload, cohorts: list[int]) -> Iterator[tuple[str, Cost]]:
    def cost(seeds: int, **changes: object) -> Cost:
        return measure(cohort, workload._replace(settings=workload.settings | changes), seeds)

    for seeds in cohorts:
        yield f"compiled, cohort of {seeds}", cost(seeds, compiled=True)
    yield f"compiled, cohort of {cohorts[0]}, plain Gymnasium", cost(cohorts[0], compiled=True, **ONE_BY_ONE)
    for seeds in cohorts:
        yield f"uncompiled, cohort of {seeds}", cost(seeds)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(title: str, workload: Workload, unit: float, peers: Path | None, cohorts: list[int]) -> None:
    rivals = list(others(workload, peers, cohorts[0]))
    fastest: dict[str, float] = {}
    for _, library, cost in rivals:
        fastest[library] = min(cost.seconds_per_step, fastest.get(library, cost.seconds_per_step))

    def row(name: str, cost: Cost, speed_ups: list[str]) -> None:
        time, warm_up = f"{cost.seconds_per_step * unit:.3g}", f"{cost.warm_up_seconds:.1f}"
        print_row(name, time, *speed_ups, warm_up, f"{cost.peak_megabytes:.0f}")

    print()
    print_row(title, "Time", *(f"Against {name}" for name in fastest), "Warm-up, s", "MB")
    print("|---" + "|--:" * (len(fastest) + 3) + "|")
    for name, _, cost in rivals:
        row(name, cost, [""] * len(fastest))
    for name, cost in ours(workload, cohorts):
        row(name, cost, [f"{seconds / cost.seconds_per_step:.1f}x" for seconds in fastest.values()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peers", type=Path, help="the Python that has SBX and rejax")
    parser.add_argument("--cohorts", type=int, nargs="+", default=[10, 1, 3, 50])
    parser.add_argument("--only", choices=TABLES)
    arguments = parser.parse_args()
    if not arguments.peers:
        print("Without --peers, SBX and rejax are left out.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        for name in [arguments.only] if arguments.only else TABLES:
            compare(*TABLES[name], arguments.peers, arguments.cohorts)
