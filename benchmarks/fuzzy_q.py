"""A fuzzy Q-learning step on the two-link arm beside a Stable-Baselines3 DQN step, per seed, on one core.

    python benchmarks/fuzzy_q.py [--rounds 3] [--seeds 10]

Needs `pip install ".[benchmark]"`. Each learner has its settings from the shipped study, and is timed over a
whole training: the plant, both links' choices and their updates. DENFIS starts empty.
"""

import argparse
from statistics import median

from trainers import DQN, Workload, cohort, measure, stable_baselines3

from fuzzy_rllib.sweep.planning import make_plan

LEARNERS = ("fql", "dfql", "dfql_discrete", "denfis")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()

    entrants = {"Stable-Baselines3 DQN": (stable_baselines3, DQN._replace(timed_steps=1000), 1)}
    for variant in make_plan("two_link_arm").variants:
        if variant.name in LEARNERS:
            workload = Workload(variant.settings, 0, variant.settings["algorithm"]["env_steps"])
            entrants[f"`{variant.name}`"] = cohort, workload, arguments.seeds
    by_round = [[measure(*entrant) for entrant in entrants.values()] for _ in range(arguments.rounds)]
    seconds = [median(cost.seconds_per_step for cost in costs) for costs in zip(*by_round, strict=True)]

    print("| Learner | µs per seed, step and update | Faster than SB3 |\n|---|--:|--:|")
    for name, own in zip(entrants, seconds, strict=True):
        print(f"| {name} | {1e6 * own:.0f} | {seconds[0] / own:.1f}x |")


if __name__ == "__main__":
    main()
