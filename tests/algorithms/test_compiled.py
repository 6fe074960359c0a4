"""Compiled updates are the uncompiled ones up to rounding, and keep every promise of repeatability.

A compilation takes many seconds, so all these tests share two.
"""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from fuzzy_rllib.algorithms.snapshots import Resuming
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.algorithms.training import build_algorithm, repeatable_arithmetic
from fuzzy_rllib.cohort import compiling, toolchain
from fuzzy_rllib.envs.describing import describe, measure_ranges
from fuzzy_rllib.records import CurvePoint, Resumption, Snapshot
from fuzzy_rllib.running.trial import CohortJob, run_cohort
from fuzzy_rllib.sweep.variant import VariantSettings

pytestmark = pytest.mark.skipif(toolchain.obstacle() is not None, reason="needs g++")

# Odd sizes need padding, both gradients are clipped, and the monotonicity penalty brings constants.
PPO = {
    "env": {"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 20}},
    "algorithm": {"name": "ppo", "env_steps": 222, "rollout_steps": 74, "num_envs": 2, "minibatch_size": 37}
    | {"epochs": 2, "critic_hidden": []},
    "policy": {"name": "mlp", "hidden": [33], "activation": "tanh"},
}
DQN = {
    "env": {"id": "CartPole-v1", "kwargs": {"max_episode_steps": 20}},
    "algorithm": {"name": "dqn", "env_steps": 50, "learning_starts": 30, "target_interval": 5}
    | {"batch_size": 33, "max_grad_norm": 0.1, "monotonic_inputs": [2], "monotonicity": 5},
    "policy": {"name": "tsk", "rules": 3},
}


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("a user's cache")))
        yield toolchain.cache_folder()


def run(sections, seeds, stored=None, **changes):
    """Each seed's outcome and curve, and all else that the cohort reported."""
    evaluation = {"episodes": 2, "validation_episodes": 2, "validations": 2, "checkpoint": "last"}
    algorithm = sections["algorithm"] | changes
    settings = sections | {"algorithm": algorithm, "evaluation": evaluation, "compiled": True}
    resuming, items = Resuming({seed: str(seed) for seed in seeds}, 0, stored or {}), []
    outcomes = run_cohort(CohortJob(settings, seeds, resuming=resuming), items.extend)
    curves = [item for item in items if isinstance(item, CurvePoint)]
    return {
        each.seed: each.failure
        or (replace(each.training, seconds=0), [point for point in curves if point.seed == each.seed])
        for each in outcomes
    }, items


@pytest.fixture(scope="module", params=[PPO, DQN], ids=["ppo", "dqn"])
def cold(request, cache):
    """Three seeds, trained with nothing in the cache."""
    before = set(cache.glob("*.so"))
    results, items = run(request.param, [9, 0, 7])
    assert len(set(cache.glob("*.so")) - before) == 1, results
    return request.param, results, items


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")


def trained(sections, compiled, spoil=lambda stack: None, **changes):
    settings = VariantSettings.model_validate(sections | {"algorithm": sections["algorithm"] | changes})
    task = measure_ranges(describe(settings.env), settings.env)
    spec = CohortSpec(settings.env, task, settings.algorithm, settings.policy, [0, 1], compiled=compiled)
    algorithm = build_algorithm(spec)
    spoil(algorithm.learner.stack)
    with repeatable_arithmetic():
        algorithm.train()
    return algorithm.learner


@pytest.mark.parametrize("lr", [1e-3, 1e-2])
def test_weights_moments_and_statistics_are_those_of_uncompiled_training(cold, no_compiler, lr):
    """Without a compiler, so another learning rate needs no other library."""
    eager, fast = (trained(cold[0], compiled, lr=lr) for compiled in (False, True))
    assert fast.updates == eager.updates > 10
    torch.testing.assert_close(fast.stack.tensors, eager.stack.tensors, rtol=1e-4, atol=lr / 100)
    torch.testing.assert_close(fast.optimizer.moments(), eager.optimizer.moments(), rtol=1e-2, atol=1e-7)
    torch.testing.assert_close(fast.take_statistics(), eager.take_statistics(), rtol=1e-4, atol=1e-5)


def test_a_seed_is_the_same_from_a_warm_cache_in_cohorts_of_1_and_10(cold, no_compiler):
    sections, three, _ = cold
    (one, _), (ten, _) = run(sections, [7]), run(sections, list(range(10)))
    assert one == {7: three[7]}
    assert three == {seed: ten[seed] for seed in three}
    assert len({training.weights_sha256 for training, _ in ten.values()}) == 10


def test_resumed_in_another_cohort_equals_uninterrupted(cold):
    sections, whole, items = cold
    steps = 74 if sections is PPO else 42
    stored = {
        each.seed: each.data for each in items if isinstance(each, Snapshot) and each.env_steps == steps
    }
    resumed, items = run(sections, [0, 7], {seed: stored[seed] for seed in (0, 7)})
    assert Resumption([0, 7], steps) in items
    assert resumed == {seed: whole[seed] for seed in (0, 7)}


def test_nan_spreads_through_its_own_seed_and_no_other(cold):
    def spoil(stack):
        stack.blocks["policy"].detach()[0, 0] = math.nan

    sound, spoiled = trained(cold[0], True).stack, trained(cold[0], True, spoil).stack
    assert spoiled.finite() == [False, True]
    assert all(spoiled.tensors[name][0].isnan().all() for name in spoiled.block_numbers)
    assert all(torch.equal(tensor[1], sound.tensors[name][1]) for name, tensor in spoiled.tensors.items())


def test_another_computation_needs_a_compiler_and_says_so(cold, no_compiler):
    sections = cold[0]
    for change in [{"clip": 0.1}] if sections is PPO else [{"monotonic_step": 0.2}, {"batch_size": 32}]:
        [failure] = run(sections, [0], **change)[0].values()
        assert "`no-such-compiler` is not GCC" in failure.reason
        assert "compile: false" in failure.reason


def test_workers_that_meet_build_once(monkeypatch):
    builds = []

    def build(graph, examples, library):
        builds.append(library)
        time.sleep(0.1)
        library.write_text("whole")

    monkeypatch.setattr(compiling, "_build", build)
    monkeypatch.setattr(compiling, "_digest", lambda *_: "shared")
    with ThreadPoolExecutor(4) as workers:
        found = list(workers.map(lambda _: compiling._library(None, []).read_text(), range(4)))
    assert (len(builds), found) == (1, ["whole"] * 4)
