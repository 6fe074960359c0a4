import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from fuzzy_rllib.envs.describing import describe, measure_ranges
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError


@pytest.fixture
def plant(monkeypatch):
    """Registers an environment with these attributes. Without `reset` and `step`, using it raises."""

    def register(**attributes):
        defaults = {"observation_space": Box(-1, 1, (2,)), "action_space": Discrete(2)}
        spec = gymnasium.envs.registration.EnvSpec(
            "Own-v0", type("Own", (gymnasium.Env,), defaults | attributes)
        )
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return EnvSettings(id=spec.id)

    return register


def test_cartpole_has_names_and_only_its_velocities_are_measured():
    env = EnvSettings(id="CartPole-v1")
    task = describe(env)
    assert [(entry.name, entry.unit, entry.range) for entry in task.inputs[:2]] == [
        ("cart_position", "m", (-2.4, 2.4)),
        ("cart_velocity", "m/s", None),
    ]
    assert task.metrics == {"return": "max", "length": "max"}
    measured = measure_ranges(task, env)
    assert measured == measure_ranges(task, env)
    assert measured.inputs[::2] == task.inputs[::2]
    for low, high in (entry.range for entry in measured.inputs[1::2]):
        assert 1 < high == -low < 4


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
        ({"metadata": {"metrics": {"spill": "lowest"}}}, r"\['metrics'\]\['spill'\].*'min' or 'max'"),
        ({"metadata": {"metrics": {"return": "min"}}}, "choose another name"),
        ({"metadata": {"action_values": [1]}}, "action_values.* lists 1"),
    ],
)
def test_unsupported_environments_are_refused_with_the_cause(plant, attributes, message):
    with pytest.raises(InputError, match=message):
        describe(plant(**attributes))
