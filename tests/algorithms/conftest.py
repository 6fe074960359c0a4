import gymnasium as gym
import numpy as np
import pytest

from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.algorithms.training import build_algorithm
from fuzzy_rllib.envs.describing import describe, measure_ranges
from fuzzy_rllib.sweep.variant import VariantSettings


class Probe(gym.Env):
    """Two steps, seen as -1 and then +1, whose rewards and ending are given as keywords."""

    observation_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, ending="terminated", rewarded="always", continuous=False):
        self.ending, self.rewarded = ending, rewarded
        self.action_space = gym.spaces.Box(10, 14, (1,)) if continuous else gym.spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.second = False
        return np.float32([-1]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        if self.rewarded == "always":
            reward = 1.0
        elif isinstance(self.action_space, gym.spaces.Box):
            reward = -abs(float(action[0]) - (13 if self.second else 11))
        else:
            reward = float(action == 5 + self.second)
        ends, self.second = self.second, True
        return (
            np.float32([1]),
            reward,
            ends and self.ending == "terminated",
            ends and self.ending == "truncated",
            {},
        )


gym.register("Probe-v0", Probe)


@pytest.fixture(scope="session")
def build():
    """The RLlib Algorithm for the sections of a sweep file."""

    def build(env, algorithm, policy, seeds=(0,)):
        settings = VariantSettings.model_validate({"env": env, "algorithm": algorithm, "policy": policy})
        task = measure_ranges(describe(settings.env), settings.env)
        return build_algorithm(
            CohortSpec(settings.env, task, settings.algorithm, settings.policy, list(seeds))
        )

    return build
