"""A seed's training does not depend on who shares its cohort, nor on what happens to them."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch

from fuzzy_rllib.cohort.streams import derived_seeds
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.running.trial import CohortJob, run_cohort

# Odd sizes on purpose: they put a seed's numbers off the cache lines and into the tails of loops.
PPO = {"name": "ppo", "env_steps": 150, "rollout_steps": 75, "num_envs": 3, "minibatch_size": 37, "epochs": 2}
DQN = {"name": "dqn", "env_steps": 50, "learning_starts": 30, "target_interval": 5, "batch_size": 33}
SHORT_PENDULUM = {"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 20}}


def train(env, algorithm, policy, seeds, **evaluation):
    """Each seed's outcome and curve."""
    points = []
    evaluation = {"episodes": 3, "validation_episodes": 3, "validations": 2} | evaluation
    settings = {"env": env, "algorithm": algorithm, "policy": policy, "evaluation": evaluation}
    outcomes = run_cohort(CohortJob(settings, seeds), points.extend)
    return {each.seed: (each, [point for point in points if point.seed == each.seed]) for each in outcomes}


def whole_training(outcome, curve):
    return outcome.training.checkpoint, outcome.evaluation, curve


@pytest.mark.parametrize(
    ("env", "algorithm", "policy"),
    [
        ("CartPole-v1", PPO, {"name": "mlp", "hidden": [33, 17]}),
        ("CartPole-v1", DQN, {"name": "mlp"}),
        ("CartPole-v1", PPO, {"name": "anfis", "reading": "features"}),
        ("CartPole-v1", DQN, {"name": "anfis", "rules": 3, "sets": "triangular"}),
        (SHORT_PENDULUM, PPO, {"name": "anfis"}),
        (SHORT_PENDULUM, PPO, {"name": "tsk", "rules": 1}),
        ("CartPole-v1", PPO, {"name": "tsk", "rules": 5, "sets": "triangular"}),
        ("CartPole-v1", DQN, {"name": "tsk", "rules": 37, "order": 0}),
        ("CartPole-v1", PPO, {"name": "tsk_grid", "order": 1, "learn_premises": True}),
        ("CartPole-v1", DQN, {"name": "tsk_grid"}),
    ],
    ids=str,
)
def test_a_seeds_whole_training_is_the_same_in_cohorts_of_1_3_and_10(env, algorithm, policy):
    one, three, ten = (
        train(env, algorithm, policy, seeds, checkpoint="last") for seeds in ([7], [9, 0, 7], list(range(10)))
    )
    assert whole_training(*one[7]) == whole_training(*three[7])
    assert all(whole_training(*three[seed]) == whole_training(*ten[seed]) for seed in three)
    assert len({outcome.training.weights_sha256 for outcome, _ in ten.values()}) == 10


class Treacherous(gym.Wrapper):
    """CartPole, except that one of seed 1's training environments goes wrong at its 35th step."""

    def __init__(self, fault):
        super().__init__(gym.make("CartPole-v1"))
        self.fault, self.steps_left = fault, math.inf

    def reset(self, *, seed=None, options=None):
        if seed == derived_seeds(1, "training", 1)[0]:
            self.steps_left = 35
        return super().reset(seed=seed)

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps_left -= 1
        if self.steps_left or self.fault == "none":
            return obs, reward, *rest
        if self.fault == "raises":
            raise RuntimeError("the cart fell off")
        faults = {"observation": (obs * np.nan, reward), "reward": (obs, math.inf), "overflow": (obs, 1e300)}
        return *faults[self.fault], *rest


gym.register("Treacherous-v0", lambda fault: Treacherous(fault))


def with_fault(fault, algorithm):
    return train({"id": "Treacherous-v0", "kwargs": {"fault": fault}}, algorithm, {"name": "tsk"}, [0, 1, 2])


@pytest.fixture(scope="module", params=[PPO, DQN | {"loss": "mse"}], ids=["ppo", "dqn"])
def undisturbed(request):
    return request.param, with_fault("none", request.param)


@pytest.mark.parametrize(("fault", "cause"), [("observation",) * 2, ("reward",) * 2, ("overflow", "weights")])
def test_a_seed_that_goes_nan_is_scored_on_its_last_finite_checkpoint_and_harms_no_other(
    undisturbed, fault, cause
):
    algorithm, expected = undisturbed
    runs = with_fault(fault, algorithm)
    assert all(whole_training(*runs[seed]) == whole_training(*expected[seed]) for seed in (0, 2))

    outcome, curve = runs[1]
    assert outcome.training.status == "diverged"
    assert cause in outcome.training.reason
    assert curve == expected[1][1][:2]
    assert outcome.training.env_steps == curve[-1].env_steps
    assert outcome.evaluation.validation["default"]["return"] == curve[-1].values["validation/return"]
    assert all(
        map(
            torch.all,
            map(torch.isfinite, Checkpoint.from_bytes(outcome.training.checkpoint).policy.parameters()),
        )
    )


def test_an_environment_that_raises_fails_only_the_seed_that_met_it(undisturbed):
    algorithm, expected = undisturbed
    runs = with_fault("raises", algorithm)
    assert all(whole_training(*runs[seed]) == whole_training(*expected[seed]) for seed in (0, 2))
    assert runs[1][0].failure.reason == "RuntimeError: the cart fell off"
    assert "in step" in runs[1][0].failure.traceback


def test_the_best_checkpoint_is_the_one_that_validated_best_after_training_began():
    runs = train(
        "CartPole-v1", PPO | {"env_steps": 450, "lr": 0.3}, {"name": "tsk"}, [0, 1, 2, 3], validations=6
    )
    curves = {
        seed: [point.values["validation/return"] for point in curve[1:]] for seed, (_, curve) in runs.items()
    }
    assert any(curve[-1] < max(curve) for curve in curves.values())
    for seed, (outcome, _) in runs.items():
        assert outcome.evaluation.validation["default"]["return"] == max(curves[seed])
