import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from fuzzy_rllib.envs.describing import describe, measure_ranges
from fuzzy_rllib.envs.probing import seeding_warning
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError


@pytest.fixture
def plant(monkeypatch):
    """Registers an environment with these attributes. Without `reset` and `step`, using it raises."""

    def register(**attributes):
        defaults = {"observation_space": Box(-1, 1, (2,)), "action_space": Discrete(2)}
        if "metadata" in attributes:
            attributes["metadata"] = {"render_modes": []} | attributes["metadata"]
        spec = gymnasium.envs.registration.EnvSpec(
            "Own-v0", type("Own", (gymnasium.Env,), defaults | attributes)
        )
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return EnvSettings(id=spec.id)

    return register


def test_a_classic_task_has_names_and_units():
    task = describe(EnvSettings(id="CartPole-v1"))
    assert tuple(dict(task.inputs[0]).values()) == ("cart_position", "m", (-2.4, 2.4))
    assert task.metrics == {"return": "max", "length": "max"}


@pytest.mark.parametrize(
    ("advance", "low", "high"),
    [
        (lambda x, u, t: 1.1 * x + u, 1, 12),
        (lambda x, u, t: 3 * x + u, 1, 1e5),
        (lambda x, u, t: t * t, 500**2, 500**2),
        (lambda x, u, t: 1000 if t > 400 else u, 1000, 1000),
    ],
    ids=["unstable", "overflowing", "accelerating", "late jump"],
)
def test_a_measured_range_leaves_out_only_a_runaway(plant, advance, low, high):
    def reset(self, seed=None):
        np.random.RandomState(seed)  # older environments take 32-bit seeds only
        self.x = self.t = 0
        return [0], {}

    def step(self, action):
        self.t += 1
        self.x = advance(self.x, action - 0.5, self.t)
        return [self.x], 0, False, False, {}

    env = plant(observation_space=Box(-np.inf, np.inf, (1,)), reset=reset, step=step)
    measured = measure_ranges(describe(env), env)
    assert low <= max(map(abs, measured.inputs[0].range)) <= high
    assert measured == measure_ranges(describe(env), env)


def test_float64_action_bounds_hold_their_float32_actions(plant):
    space = Box(np.array([-0.1, 0.7, -1]), np.array([0.1, 0.9, 1]), dtype=np.float64)
    actions = describe(plant(action_space=space)).actions
    for bounds, stated in ((actions.low, space.low), (actions.high, space.high)):
        assert np.array(bounds, np.float32) in space
        assert bounds == pytest.approx(stated, rel=2e-7)


def test_a_close_that_raises_loses_nothing(plant):
    assert describe(plant(close=lambda self: self.viewer.close())).obs_dim == 2


def test_only_an_environment_that_ignores_its_seed_is_warned_about(plant):
    assert "self.np_random" in seeding_warning(
        plant(reset=lambda self, seed: (np.random.default_rng().random(2), {}))
    )
    assert (
        seeding_warning(plant(reset=lambda self, seed: (np.random.default_rng(seed).random(2), {}))) is None
    )
    assert seeding_warning(plant(reset=lambda self, seed: 1 / 0)) is None


def test_the_file_wins_over_metadata_which_wins_over_the_space(plant):
    metadata = {
        "inputs": [{"name": "level", "unit": "m", "range": (0, 5)}, "flow"],
        "metrics": {"spill": "min"},
    }
    env = plant(metadata=metadata, action_space=Discrete(3, start=-1))
    task = describe(EnvSettings(id=env.id, inputs=[{"range": [1, 2]}, {"unit": "l/s"}]))
    assert [tuple(dict(entry).values()) for entry in task.inputs] == [
        ("level", "m", (1, 2)),
        ("flow", "l/s", (-1, 1)),
    ]
    assert (task.actions.count, task.actions.start, task.metrics["spill"]) == (3, -1, "min")


def test_huge_half_open_and_empty_bounds_are_measured(plant):
    big = np.finfo(np.float32).max
    low, high = np.array([[-big, 0, -1e6, 3], [big, np.inf, 1e6, 3]], np.float32)
    env = plant(
        observation_space=Box(low, high),
        reset=lambda self, seed=None, options=None: ([-1, 2, np.nan, 3], {}),
        step=lambda self, action: ([4, 6, np.inf, 3], 0, False, False, {}),
    )
    ranges = [entry.range for entry in measure_ranges(describe(env), env).inputs]
    assert ranges == [(-4, 4), (2, 6), (-1, 1), (0, 6)]


def test_measuring_raises_what_the_environment_raises(plant):
    env = plant(observation_space=Box(-np.inf, np.inf, (1,)), reset=lambda self, seed=None: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        measure_ranges(describe(env), env)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"id": "Cartpole-v1"}, "'Cartpole-v1'. Did you mean 'CartPole-v1'"),
        ({"id": "CartPole"}, "Did you mean 'CartPole-v1'"),
        ({"id": "Tank-v0"}, "my_module:Tank-v0"),
        ({"id": "json:Tank-v0"}, "'json' should call gymnasium.register"),
        ({"id": "no_such_plants:Tank-v0"}, "missing.*no_such_plants"),
        ({"id": "CartPole-v1", "kwargs": {"gravity": 3}}, "unexpected keyword argument 'gravity'"),
        ({"id": "CartPole-v1", "kwargs": {"max_episode_steps": 0}}, "max_episode_steps"),
        ({"id": "CartPole-v1", "inputs": ["x"]}, "env.inputs lists 1 inputs, but 'CartPole-v1' observes 4"),
        ({"id": "MountainCar-v0", "inputs": ["x", "x"]}, "named 'x'"),
        ({"id": "FrozenLake-v1"}, r"observes Discrete\(16\)"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(env, message):
    with pytest.raises(InputError, match=message):
        describe(EnvSettings(**env))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"observation_space": Box(0, 1, (2, 2))}, "need a vector"),
        ({"action_space": MultiDiscrete([2, 2])}, "need Discrete or"),
        ({"action_space": Box(-np.inf, np.inf, (1,))}, "finite bounds"),
        ({"action_space": Box(-1e30, 1e30, (1,))}, "finite bounds"),
        ({"__init__": lambda self: sys.exit()}, "called sys.exit"),
        ({"metadata": {"metrics": {"spill": "lowest"}}}, r"\['metrics'\]\['spill'\].*'min' or 'max'"),
        ({"metadata": {"metrics": {"return": "min"}}}, "choose another name"),
        ({"metadata": {"action_values": [1]}}, "action_values.* lists 1"),
    ],
)
def test_unsupported_environments_are_refused_with_the_cause(plant, attributes, message):
    with pytest.raises(InputError, match=message):
        describe(plant(**attributes))
