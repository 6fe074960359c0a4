import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzy_rllib.envs.array_plant import ArrayBatch, ArrayPlant
from fuzzy_rllib.envs.gymnasium_batch import GymnasiumBatch
from fuzzy_rllib.envs.making import make_batch, make_env
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError

DAMPER = "fuzzy_rllib/MassSpringDamper-v0"


@pytest.mark.parametrize(
    ("env", "kind"),
    [
        (EnvSettings(id="CartPole-v1"), ArrayBatch),
        (EnvSettings(id="CartPole-v1", kwargs={"max_episode_steps": 12}), ArrayBatch),
        (EnvSettings(id="CartPole-v1", kwargs={"sutton_barto_reward": True}), GymnasiumBatch),
        (EnvSettings(id="MountainCar-v0"), ArrayBatch),
        (EnvSettings(id="Acrobot-v1", kwargs={"max_episode_steps": 90}), ArrayBatch),
        (EnvSettings(id="Pendulum-v1", kwargs={"max_episode_steps": 30}), GymnasiumBatch),
        (EnvSettings(id=DAMPER, kwargs={"regime": "stress"}), ArrayBatch),
        (EnvSettings(id=DAMPER, kwargs={"max_episode_steps": 25, "m": 0.05}), ArrayBatch),
    ],
)
@settings(derandomize=True, max_examples=4, deadline=None)
@given(copies=st.integers(1, 19), seed=st.integers(0, 2**32))
def test_each_copy_is_gymnasium_make_bit_for_bit(env, kind, copies, seed):
    rng = np.random.default_rng(seed)
    batch = make_batch(env, copies)
    assert isinstance(batch, kind)
    stock = [gymnasium.make(env.id, **env.kwargs) for _ in range(copies)]
    seeds = rng.choice(rng.integers(2**63, size=copies), size=copies).tolist()  # some share one
    first = batch.reset(np.arange(copies), seeds)
    np.testing.assert_array_equal(first, [one.reset(seed=s)[0] for one, s in zip(stock, seeds, strict=True)])
    space = gymnasium.vector.utils.batch_space(stock[0].action_space, copies)
    space.seed(seed)
    for turn in range(260):
        actions, active = space.sample(), rng.random(copies) < (0.7 if turn % 2 else 1)
        step = batch.step(actions, active)
        assert not np.array(step[1:4])[:, ~active].any()
        for copy in np.flatnonzero(active):
            obs, reward, terminated, truncated, info = stock[copy].step(actions[copy])
            assert step.obs[copy].tobytes() == obs.tobytes()
            assert [column[copy] for column in step[1:4]] == [reward, terminated, truncated]
            if terminated or truncated:
                assert batch.metrics(copy) == info.get("metrics", {})
                assert batch.reset(np.array([copy])).tobytes() == stock[copy].reset()[0].tobytes()
    assert not batch.errors


@pytest.mark.parametrize(("env", "velocity"), [("MountainCar-v0", 1), ("Acrobot-v1", 5)])
def test_array_forms_follow_a_pumped_episode_past_walls_and_limits_to_its_goal(env, velocity):
    stock, batch = gymnasium.make(env), make_batch(EnvSettings(id=env), 9)
    stock.reset(seed=3)
    observations, arrivals = batch.reset(np.arange(9), range(9)), 0
    for _ in range(199):  # on past the goal, where the arm spins
        actions = 2 * (observations[:, velocity] > 0).astype(np.int64)
        observations, rewards, terminated, _, _ = batch.step(actions, np.ones(9, bool))
        obs, reward, arrived, _, _ = stock.step(actions[3])
        assert (obs.tobytes(), reward, arrived) == (observations[3].tobytes(), rewards[3], terminated[3])
        arrivals += arrived
    assert arrivals


def test_array_cartpole_follows_a_balanced_episode_to_its_time_limit():
    stock, batch = gymnasium.make("CartPole-v1"), make_batch(EnvSettings(id="CartPole-v1"), 11)
    stock.reset(seed=3)
    observations = batch.reset(np.arange(11), range(11))
    for _ in range(500):
        actions = (observations @ [0.1, 0.3, 3, 1] > 0).astype(np.int64)
        observations, _, terminated, truncated, _ = batch.step(actions, np.ones(11, bool))
        obs = stock.step(actions[3])[0]
        assert obs.tobytes() == observations[3].tobytes()
    assert truncated.all()
    assert not terminated.any()


class Counter(gymnasium.Env):
    """Counts up by its action, in whatever form `style` asks for, and raises on a 2."""

    observation_space, action_space = Box(-10, 10, (2,)), Discrete(3)

    def __init__(self, style="list", metadata=None, info=None):
        self.style, self.metadata, self.info = style, metadata or {}, info or {}

    def reset(self, *, seed=None, options=None):
        self.count = np.zeros(2)
        return self.shown(), {}

    def shown(self):
        return {"list": self.count.tolist(), "reused": self.count, "short": self.count[:1]}[self.style]

    def step(self, action):
        if action == 2:
            raise RuntimeError("valve stuck")
        self.count += action
        return self.shown(), np.array([0.5]), self.count[0] >= 2, 0, self.info


class ArrayCounter(ArrayPlant):
    observation_space, action_space = Counter.observation_space, Counter.action_space

    def draw(self, rng):
        return {"count": np.zeros(2)}

    def observe(self, state):
        return state["count"]

    def advance(self, state, actions):
        if (actions == 2).any():
            raise RuntimeError("valve stuck")
        count = state["count"] + actions[:, None]
        return {"count": count}, 0.5, count[:, 0] >= 2


def register(monkeypatch, name, entry_point):
    monkeypatch.setitem(gymnasium.registry, name, gymnasium.envs.registration.EnvSpec(name, entry_point))


def started(batch):
    batch.reset(np.arange(batch.copies), range(batch.copies))
    return batch


COUNTERS = {
    "list": lambda: GymnasiumBatch([Counter("list") for _ in range(3)]),
    "reused float64": lambda: GymnasiumBatch([Counter("reused") for _ in range(3)]),
    "array": lambda: ArrayBatch(ArrayCounter(), 3),
}


@pytest.mark.parametrize("build", COUNTERS.values(), ids=COUNTERS)
def test_a_copy_that_raises_goes_idle_and_earlier_steps_stay_as_they_were(build):
    batch, everyone = started(build()), np.ones(3, bool)
    first = batch.step(np.array([1, 2, 0]), everyone)
    second = batch.step(np.array([1, 1, 1]), everyone)
    assert {copy: str(error) for copy, error in batch.errors.items()} == {1: "valve stuck"}
    assert first.obs.dtype == np.float32
    assert first.obs.tolist() == [[1, 1], [0, 0], [0, 0]]
    assert second.obs.tolist() == [[2, 2], [0, 0], [1, 1]]
    assert second.reward.tolist() == [0.5, 0, 0.5]
    assert second.terminated.tolist() == [True, False, False]
    assert everyone.all()


@pytest.mark.parametrize(("info", "errors"), [({"metrics": {"spill": 3, "other": 1}}, 0), ({}, 1)])
def test_a_declared_metric_must_be_reported(info, errors):
    batch = started(GymnasiumBatch([Counter(metadata={"metrics": {"spill": "min"}}, info=info)]))
    for _ in range(2):
        batch.step(np.array([1]), np.array([True]))
    assert len(batch.errors) == errors
    if errors:
        assert isinstance(batch.errors[0], InputError)
        assert "'spill'" in str(batch.errors[0])
    else:
        assert batch.metrics(0) == {"spill": 3.0}


def test_an_observation_of_the_wrong_shape_is_not_broadcast():
    assert "shape (1,)" in str(started(GymnasiumBatch([Counter("short")])).errors[0])


def test_link_rewards_reach_the_step_by_both_routes():
    class Linked(ArrayCounter):
        metadata = {"links": [[0], [1]]}

        def advance(self, state, actions):
            return {}, actions[:, None] * np.array([1.0, 2.0]), False

    for batch in (ArrayBatch(Linked(), 2), GymnasiumBatch([Linked(), Linked()])):
        step = started(batch).step(np.array([1, 1]), np.array([True, False]))
        assert step.link_rewards.tolist() == [[1, 2], [0, 0]]
        assert step.reward.tolist() == [3, 0]


def test_wrappers_and_overridden_steps_of_an_array_plant_still_run(monkeypatch):
    class Bonus(ArrayCounter):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, 7.0, *rest

    def wrapped():
        return gymnasium.wrappers.TransformReward(ArrayCounter(), lambda reward: 7.0)

    for entry_point in (Bonus, wrapped):
        register(monkeypatch, "Bonus-v0", entry_point)
        batch = started(make_batch(EnvSettings(id="Bonus-v0"), 1))
        assert batch.step(np.array([1]), np.array([True])).reward == 7


def test_only_the_time_limit_wraps_an_environment():
    assert str(make_env(EnvSettings(id="Acrobot-v1"))) == "<TimeLimit<AcrobotEnv<Acrobot-v1>>>"


def test_metadata_without_render_modes_gives_no_warning():
    program = """
import gymnasium
from fuzzy_rllib.envs.making import EnvSettings, make_env
gymnasium.register("Own-v0", type("Own", (gymnasium.Env,), {"metadata": {"action_unit": "A"}}))
make_env(EnvSettings(id="Own-v0"))
"""  # in a process of its own, since pytest replaces the filters
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr == b""


def test_the_array_plant_in_the_manual_passes_the_checker_and_runs_as_arrays(monkeypatch):
    page = (Path(__file__).parents[2] / "docs/environments.md").read_text(encoding="utf-8")
    monkeypatch.setattr(gymnasium, "register", lambda *spec: register(monkeypatch, *spec))
    exec(page.split("```python")[1].split("```")[0], {})
    check_env(gymnasium.make("Tank-v0").unwrapped)
    assert type(make_batch(EnvSettings(id="Tank-v0"), 2)) is ArrayBatch
