"""What a worker spends on the snapshots of a cohort of ten seeds, on one core.

    python benchmarks/snapshots.py

Each cohort trains for one iteration, and DQN's replay is then filled to the brim.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzy_rllib.algorithms.training import build_algorithm, repeatable_arithmetic
from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.sweep.variant import VariantSettings

SEEDS = list(range(10))
DQN = {"name": "dqn", "learning_starts": 0}
COHORTS = {
    "PPO, `tsk`": ({"name": "ppo", "epochs": 1}, "tsk"),
    "`fuzzy_q`, `denfis`": ({"name": "fuzzy_q"}, "denfis"),
    "DQN, `mlp`, replay of 50,000": (DQN, "mlp"),
    "DQN, `mlp`, replay of 1,000,000": (DQN | {"env_steps": 10**6, "replay_size": 10**6}, "mlp"),
}


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def measure(algorithm_settings: dict[str, Any], policy: str) -> str:
    sections = {"env": "CartPole-v1", "algorithm": algorithm_settings, "policy": {"name": policy}}
    settings = VariantSettings.model_validate(sections)
    cohort = settings.cohort(describe(settings.env), SEEDS)
    algorithm: Any = build_algorithm(cohort)
    algorithm.iterate()
    if hasattr(algorithm, "replay"):
        rows = settings.algorithm.replay_size
        algorithm.replay.add(
            {name: np.repeat(step, rows, 1) for name, step in algorithm.runner.sample().items()}
        )
    state, taking = timed(algorithm.get_state)
    _, restoring = timed(algorithm.set_state, state)
    megabytes = sum(map(len, state.values())) / len(SEEDS) / 1e6
    return f"{megabytes:.2f} MB | {taking * 1e3:.0f} ms | {restoring * 1e3:.0f} ms"


if __name__ == "__main__":
    print("| Ten seeds on CartPole | Size per seed | Taking all | Restoring all |\n|---|---|---|---|")
    with repeatable_arithmetic():
        for name, cohort_settings in COHORTS.items():
            print(f"| {name} | {measure(*cohort_settings)} |", flush=True)
