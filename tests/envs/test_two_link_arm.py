import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from scipy.integrate import solve_ivp

from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.making import make_batch
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.saturating import SaturatingSettings, ZeroSettings

ARM = "fuzzy_rllib/TwoLinkArm-v0"


def reference(t):
    return np.array([np.sin(t), np.cos(t), np.cos(t), -np.sin(t)])


def textbook_rates(t, joints, torque, m1=0.8, m2=2.3, g=9.8):
    q1, w1, q2, w2 = joints
    m12 = m2 + m2 * np.cos(q2)
    inertia = [[m1 + 2 * m2 + 2 * m2 * np.cos(q2), m12], [m12, m2]]
    coriolis = m2 * np.sin(q2) * np.array([-(2 * w1 * w2 + w2**2), w1**2])
    gravity = np.array([(m1 + m2) * g * np.cos(q1), 0]) + m2 * g * np.cos(q1 + q2)
    a1, a2 = np.linalg.solve(inertia, torque - coriolis - gravity)
    return [w1, a1, w2, a2]


@pytest.mark.parametrize(
    ("regime", "expected"),
    [
        ("nominal", [0.134508, 0.0177355, 0.543246, 0.232948, 57.6136, 23.7805]),
        ("payload", [0.209979, 0.0266629, 0.821241, 0.351489, 88.0970, 36.3420]),
        ("disturbance", [0.135624, 0.0176591, 0.591087, 0.246633, 64.2865, 25.7187]),
    ],
)
def test_pd_alone_gives_the_benchmark_values(regime, expected):
    env = gymnasium.make(ARM, regime=regime, start_offset=0)
    env.reset(seed=0)
    steps = [env.step(np.zeros(2, np.float32)) for _ in range(1000)]
    assert [truncated for *_, truncated, _ in steps] == [False] * 999 + [True]
    metrics = steps[-1][-1]["metrics"]
    measured = [metrics[f"{name}_{link}"] for name in ("mse", "max_error", "max_torque") for link in (1, 2)]
    assert measured == pytest.approx(expected, rel=1e-5)


def test_steps_rewards_and_chatter_follow_the_textbook_equations():
    env = gymnasium.make(ARM, start_offset=0)
    env.reset(seed=0)
    joints, torques = reference(0), []
    for step, action in enumerate(np.random.default_rng(0).uniform(-60, 60, (30, 2)).astype(np.float32)):
        errors = reference(0.01 * step) - joints
        torques.append(20 * (errors[1::2] + 5 * errors[::2]) + action.clip([-50, -20], [50, 20]))
        joints = solve_ivp(textbook_rates, (0, 0.01), joints, args=(torques[-1],), rtol=1e-11, atol=1e-12).y[
            :, -1
        ]
        errors = reference(0.01 * (step + 1)) - joints
        obs, reward, _, _, info = env.step(action)
        assert obs == pytest.approx(errors, abs=1e-5)
        assert info["link_rewards"] == pytest.approx(-((errors[1::2] + 5 * errors[::2]) ** 2), abs=1e-4)
        assert reward == info["link_rewards"].sum()
    chatter = [info["metrics"]["chatter_1"], info["metrics"]["chatter_2"]]
    assert chatter == pytest.approx(np.abs(np.diff(torques, axis=0)).mean(0), rel=1e-5)


def test_a_copy_in_a_batch_equals_a_single_environment():
    batch, single = make_batch(EnvSettings(id=ARM), 5), gymnasium.make(ARM)
    starts = batch.reset(np.arange(5), [3, 4, 5, 6, 7])
    assert np.array_equal(starts[2], single.reset(seed=5)[0])
    assert 0 < np.abs(starts[:, ::2]).max() <= 0.05
    assert not starts[:, 1::2].any()
    for actions in np.random.default_rng(0).uniform(-20, 20, (100, 5, 2)).astype(np.float32):
        step, (obs, reward, _, _, info) = batch.step(actions, np.ones(5, bool)), single.step(actions[2])
        assert np.array_equal(step.obs[2], obs)
        assert step.reward[2] == reward
    assert batch.metrics(2) == info["metrics"]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_passes_the_gymnasium_checker():
    check_env(gymnasium.make(ARM).unwrapped)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [({"regime": "stress"}, "nominal, payload"), ({"start_offset": -1}, "from 0 up"), ({"mass": 1}, "mass")],
)
def test_bad_keywords_are_named(kwargs, message):
    with pytest.raises(InputError, match=message):
        describe(EnvSettings(id=ARM, kwargs=kwargs))


def test_fixed_controllers_give_their_torques():
    task = describe(EnvSettings(id=ARM))
    obs = torch.tensor([[0.005, 9, -0.5, 9], [-0.02, 9, 0.0025, 9]])
    saturating = Controller(SaturatingSettings().build(task), task)
    assert saturating(obs).numpy() == pytest.approx(np.array([[25, -20], [-50, 5]]))
    assert Controller(ZeroSettings().build(task), task)(obs).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("settings", [ZeroSettings(), SaturatingSettings()])
def test_fixed_controllers_refuse_a_task_they_do_not_fit(settings):
    with pytest.raises(InputError, match="needs"):
        settings.check(describe(EnvSettings(id="CartPole-v1")))
