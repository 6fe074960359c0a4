"""The trainers that the benchmarks compare, each set to the same work.

A trainer is built from the `env`, `algorithm` and `policy` of a sweep file. It returns a function that takes
every one of its seeds through a number of environment steps, with the updates that go with them.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from timing import Advance, Cost, Workload, on_one_core, timed

from fuzzy_rllib.envs.describing import describe, measure_ranges
from fuzzy_rllib.execution.local_ray import quiet_environment
from fuzzy_rllib.sweep.variant import VariantSettings

PPO = Workload(
    {
        "env": "CartPole-v1",
        "algorithm": {"name": "ppo", "num_envs": 16, "rollout_steps": 2048, "epochs": 10, "lr": 1e-4},
        "policy": {"name": "anfis"},
    },
    warm_up_steps=2048,
    timed_steps=2048,
    spells=3,
)
DQN = Workload(
    {
        "env": "CartPole-v1",
        "algorithm": {"name": "dqn", "batch_size": 64, "learning_starts": 100},
        "policy": {"name": "mlp", "hidden": [128, 128, 64]},
    },
    warm_up_steps=200,
    timed_steps=200,
    spells=3,
)


def cohort(settings: Any, task: Any, seeds: int) -> Advance:
    import torch

    from fuzzy_rllib.algorithms.training import build_algorithm

    torch.set_flush_denormal(True)  # as in a sweep
    spec = settings.cohort(task, list(range(seeds)))
    algorithm = build_algorithm(spec)

    def advance(steps: int) -> None:
        for _ in range(steps // settings.algorithm.steps_per_iteration()):
            algorithm.iterate()

    return advance


def stock_config(settings: Any) -> Any:
    """One process, with the same single-policy RLModule, and without the extras that we do not compute."""
    from ray.rllib.algorithms.dqn import DQNConfig
    from ray.rllib.algorithms.ppo import PPOConfig

    from fuzzy_rllib.algorithms.dqn.module import DQNModule
    from fuzzy_rllib.algorithms.ppo.module import PPOModule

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
    return config.rl_module(rl_module_spec=module.spec(settings.env.id, settings.policy.model_dump()))


def stock_rllib(settings: Any, task: Any, seeds: int) -> Advance:
    import ray

    ray.init(address="local", num_cpus=1, include_dashboard=False, object_store_memory=100_000_000)
    algorithm, ours = stock_config(settings).build_algo(), settings.algorithm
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
        environment = quiet_environment(Path(home)) | {"RAY_TMPDIR": home}
        return _measure_by([sys.executable, __file__, trainer.__name__], workload, seeds, environment)


def measure_peer(python: Path, trainer: str, workload: Workload, seeds: int = 1) -> Cost:
    """The same for a trainer of `peers.py`, by the Python of the peers' environment."""
    filled = workload._replace(settings=VariantSettings.model_validate(workload.settings).model_dump())
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": "1"}
    return _measure_by([python, Path(__file__).with_name("peers.py"), trainer], filled, seeds, environment)


def _measure_by(command: list[Any], workload: Workload, seeds: int, environment: dict[str, str]) -> Cost:
    arguments = [json.dumps(workload), str(seeds)]
    done = subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(*json.loads(done.stdout.splitlines()[-1]))


def _measure_here(trainer: str, workload: Workload, seeds: int) -> Cost:
    settings = VariantSettings.model_validate(workload.settings)
    advance = globals()[trainer](settings, measure_ranges(describe(settings.env), settings.env), seeds)
    on_one_core()
    return timed(advance, workload, seeds)


if __name__ == "__main__":
    print(json.dumps(_measure_here(sys.argv[1], Workload(*json.loads(sys.argv[2])), int(sys.argv[3]))))
