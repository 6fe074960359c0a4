"""Training speed and memory beside stock RLlib and Stable-Baselines3, per seed, on one core.

    python benchmarks/training.py [--rounds 3] [--cohorts 10 1 3 50]

Needs `pip install ".[benchmark]"`. The trainers take turns, and each figure is the median over the rounds.
"""

import argparse
from statistics import median

from trainers import DQN, PPO, Workload, cohort, measure, stable_baselines3, stock_rllib


def compare(title: str, workload: Workload, unit: float, rounds: int, cohorts: list[int]) -> None:
    # Any keyword turns off the array form of CartPole, which shows what an ordinary environment costs.
    one_by_one = workload._replace(
        settings=workload.settings | {"env": {"id": "CartPole-v1", "kwargs": {"sutton_barto_reward": False}}}
    )
    entrants = {
        "stock RLlib": (stock_rllib, workload, 1),
        "Stable-Baselines3": (stable_baselines3, workload, 1),
        **{f"fuzzy-rllib, cohort of {seeds}": (cohort, workload, seeds) for seeds in cohorts},
        f"fuzzy-rllib, cohort of {cohorts[0]}, environments stepped one by one": (
            cohort,
            one_by_one,
            cohorts[0],
        ),
    }
    by_round = [[measure(*entrant) for entrant in entrants.values()] for _ in range(rounds)]
    seconds = [median(cost.seconds_per_step for cost in costs) for costs in zip(*by_round, strict=True)]
    memory = [median(cost.peak_megabytes for cost in costs) for costs in zip(*by_round, strict=True)]
    print(f"\n| {title} | Time | Against stock RLlib | Against SB3 | Peak memory |\n|---|---|---|---|---|")
    for name, own, megabytes in zip(entrants, seconds, memory, strict=True):
        speed_ups = f"{seconds[0] / own:.1f}x | {seconds[1] / own:.1f}x"
        print(f"| {name} | {own * unit:.3g} | {speed_ups} | {megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cohorts", type=int, nargs="+", default=[10])
    arguments = parser.parse_args()
    compare("PPO, s per iteration", PPO, 2048, **vars(arguments))
    compare("DQN, ms per step and update", DQN, 1000, **vars(arguments))
