"""The trainers that the benchmarks compare, each set to the same work, and how one is timed.

A trainer is built from the `env`, `algorithm` and `policy` of a sweep file. It returns a function that takes
every one of its seeds through a number of environment steps, with the updates that go with them.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fuzzy_rllib.execution.local_ray import quiet_environment

Advance = Callable[[int], Any]


class Workload(NamedTuple):
    settings: dict[str, Any]
    warm_up_steps: int
    timed_steps: int


class Cost(NamedTuple):
    seconds_per_step: float
    """Per seed, with that step's share of the updates."""
    peak_megabytes: float
    """Of the training process alone; Ray's own processes are not counted."""


PPO = Workload(
    {
        "env": "CartPole-v1",
        "algorithm": {"name": "ppo", "num_envs": 16, "rollout_steps": 2048, "epochs": 10, "lr": 1e-4},
        "policy": {"name": "anfis"},
    },
    warm_up_steps=2048,
    timed_steps=3 * 2048,
)
DQN = Workload(
    {
        "env": "CartPole-v1",
        "algorithm": {"name": "dqn", "batch_size": 64, "learning_starts": 100},
        "policy": {"name": "mlp", "hidden": [128, 128, 64]},
    },
    warm_up_steps=200,
    timed_steps=600,
)


def cohort(settings: Any, task: Any, seeds: int) -> Advance:
    import torch

    from fuzzy_rllib.algorithms.spec import CohortSpec
    from fuzzy_rllib.algorithms.training import build_algorithm

    torch.set_flush_denormal(True)  # as in a sweep
    spec = CohortSpec(settings.env, task, settings.algorithm, settings.policy, list(range(seeds)))
    algorithm = build_algorithm(spec)

    def advance(steps: int) -> None:
        for _ in range(steps // settings.algorithm.steps_per_iteration()):
            algorithm.iterate()

    return advance


def stock_rllib(settings: Any, task: Any, seeds: int) -> Advance:
    """One process, with the same single-policy RLModule, and without the extras that we do not compute."""
    import ray
    from ray.rllib.algorithms.dqn import DQNConfig
    from ray.rllib.algorithms.ppo import PPOConfig

    from fuzzy_rllib.algorithms.dqn.module import DQNModule
    from fuzzy_rllib.algorithms.ppo.module import PPOModule

    ray.init(address="local", num_cpus=1, include_dashboard=False, object_store_memory=100_000_000)
    ours = settings.algorithm
    if ours.name == "ppo":
        module = PPOModule
        config = PPOConfig().training(
            train_batch_size_per_learner=ours.rollout_steps,
            minibatch_size=ours.minibatch_size,
            num_epochs=ours.epochs,
            use_kl_loss=False,
        )
    else:
        module = DQNModule
        config = DQNConfig().training(
            train_batch_size_per_learner=ours.batch_size,
            num_steps_sampled_before_learning_starts=ours.learning_starts,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": ours.replay_size},
        )
        config.reporting(min_sample_timesteps_per_iteration=200)
    config.environment(settings.env.id).training(lr=ours.lr, grad_clip=ours.max_grad_norm)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=ours.num_envs)
    algorithm = config.rl_module(
        rl_module_spec=module.spec(settings.env.id, settings.policy.model_dump())
    ).build_algo()
    steps_per_call = ours.rollout_steps if ours.name == "ppo" else 200

    def advance(steps: int) -> None:
        for _ in range(steps // steps_per_call):
            algorithm.train()

    return advance


def stable_baselines3(settings: Any, task: Any, seeds: int) -> Advance:
    import stable_baselines3 as sb3
    from stable_baselines3.common.env_util import make_vec_env
    from torch import nn

    ours = settings.algorithm
    envs = make_vec_env(settings.env.id, n_envs=ours.num_envs)
    shared = {"learning_rate": ours.lr, "max_grad_norm": ours.max_grad_norm, "device": "cpu"}
    if ours.name == "ppo":
        model = sb3.PPO(
            "MlpPolicy",
            envs,
            n_steps=ours.rollout_steps // ours.num_envs,
            batch_size=ours.minibatch_size,
            n_epochs=ours.epochs,
            policy_kwargs={"net_arch": {"pi": [], "vf": ours.critic_hidden}},
            **shared,
        )
        model.policy.action_net = settings.policy.build(task)
        model.policy.optimizer = model.policy.optimizer_class(model.policy.parameters(), lr=ours.lr)
    else:
        model = sb3.DQN(
            "MlpPolicy",
            envs,
            batch_size=ours.batch_size,
            learning_starts=ours.learning_starts,
            buffer_size=ours.replay_size,
            train_freq=1,
            policy_kwargs={"net_arch": settings.policy.hidden, "activation_fn": nn.ReLU},
            **shared,
        )
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


def measure(trainer: Callable[..., Advance], workload: Workload, seeds: int = 1) -> Cost:
    """Time a trainer of this file in a process of its own, on one core, after a warm-up."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # short, for Ray's sockets
        done = subprocess.run(
            [sys.executable, __file__, trainer.__name__, json.dumps(workload), str(seeds)],
            env=quiet_environment(Path(home)) | {"RAY_TMPDIR": home},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(*json.loads(done.stdout.splitlines()[-1]))


def _measure_here(trainer: str, workload: Workload, seeds: int) -> Cost:
    from fuzzy_rllib.envs.describing import describe, measure_ranges
    from fuzzy_rllib.sweep.variant import VariantSettings

    settings = VariantSettings.model_validate(workload.settings)
    advance = globals()[trainer](settings, measure_ranges(describe(settings.env), settings.env), seeds)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    advance(workload.warm_up_steps)
    started = time.perf_counter()
    advance(workload.timed_steps)
    seconds = (time.perf_counter() - started) / workload.timed_steps / seeds
    return Cost(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


if __name__ == "__main__":
    print(json.dumps(_measure_here(sys.argv[1], Workload(*json.loads(sys.argv[2])), int(sys.argv[3]))))
