import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.making import make_batch
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.feedback import LQRSettings, PIDSettings
from fuzzy_rllib.policies.fuzzy_pd import FuzzyPDSettings

DAMPER = EnvSettings(id="fuzzy_rllib/MassSpringDamper-v0")
EXACT = {"m": 1.2, "b": 0.6, "k": 5.5, "k3": 1, "Fc": 0.3, "r": 0.9, "x0": 0, "v0": 0}
EXACT |= {"A": 1, "f": 0.5, "phase": 0, "sigma": 0}


def mean_metrics(policy, keywords, scenarios):
    task = describe(DAMPER)
    controller = Controller(policy.build(task), task)
    batch = make_batch(DAMPER.under(keywords), scenarios)
    obs, active = batch.reset(np.arange(scenarios), range(scenarios)), np.ones(scenarios, bool)
    while active.any():
        step = batch.step(controller(torch.from_numpy(obs)).numpy(), active)
        obs, active = step.obs, active & ~step.terminated & ~step.truncated
    episodes = [batch.metrics(copy) for copy in range(scenarios)]
    return {name: np.mean([episode[name] for episode in episodes]) for name in episodes[0]}


@pytest.mark.parametrize("regime", ["nominal", "train", "robust", "stress"])
def test_passes_gymnasiums_checker(regime):
    check_env(gymnasium.make(DAMPER.id, regime=regime).unwrapped)


@pytest.mark.parametrize(
    ("policy", "mae", "energy"), [(PIDSettings(), 0.16911701, 139.52), (LQRSettings(), 0.05696318, 215.68)]
)
def test_the_reference_scenario(policy, mae, energy):
    metrics = mean_metrics(policy, EXACT, 1)
    assert metrics["mae"] == pytest.approx(mae, abs=1e-8)
    assert metrics["energy"] == pytest.approx(energy)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (PIDSettings(), [0.1331, 0.1358, 0.2690]),
        (LQRSettings(), [0.0526, 0.0570, 0.1340]),
        (FuzzyPDSettings(), [0.2475, 0.2517, 0.4582]),
    ],
)
def test_the_reference_means_of_the_fixed_controllers(policy, expected):
    means = [
        mean_metrics(policy, {"regime": regime}, 5000)["mae"] for regime in ("nominal", "robust", "stress")
    ]
    assert means == pytest.approx(expected, abs=0.004)


def test_one_step_by_hand():
    env = gymnasium.make(DAMPER.id, **EXACT | {"m": 2, "x0": 0.5, "v0": 1, "phase": np.pi / 2})
    assert env.reset(seed=0)[0] == pytest.approx([0.4, -1, 0])
    obs, reward, *_ = env.step(10)
    v = 1 + 0.02 * (20 + 1 - 0.6 - 2.75 - 0.125 - 0.3) / 2
    error = 0.4 - 0.02 * v
    assert obs == pytest.approx([error, -v, 0.02 * error])
    assert reward == pytest.approx(-(2 * error + error**2 + 0.5 * 0.02 * v + 0.08))


def test_a_failed_episode_keeps_its_last_error_to_the_end():
    env = gymnasium.make(DAMPER.id, **EXACT | {"k": 0, "k3": 0, "r": 1})
    env.reset(seed=0)
    errors, terminated = [], False
    while not terminated:
        obs, reward, terminated, truncated, info = env.step(10)
        errors.append(abs(obs[0]))
    padded = np.pad(errors, (0, 200 - len(errors)), mode="edge")
    assert reward < -100
    assert not truncated
    assert info["metrics"] == pytest.approx(
        {
            "mae": padded.mean(),
            "rmse": np.sqrt((padded**2).mean()),
            "iae": padded.sum() * 0.02,
            "energy": 400 * 0.02 * len(errors),
            "settled": (padded <= 0.05).mean(),
            "failure": 1,
        }
    )


def test_a_regime_draws_either_sign_and_a_keyword_is_used_as_given():
    def set_points(**keywords):
        batch = make_batch(DAMPER.under({"x0": 0, "sigma": 0} | keywords), 200)
        return batch.reset(np.arange(200), range(200))[:, 0]

    stress = set_points(regime="stress")
    assert 1.1 <= abs(stress).min() < abs(stress).max() <= 1.5
    assert 70 < (stress > 0).sum() < 130
    assert -0.7 <= set_points(r=[-0.7, -0.6]).min() < set_points(r=[-0.7, -0.6]).max() <= -0.6


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"regime": "strss"}, "no regime 'strss'.*stress"),
        ({"mass": 2}, "no keyword 'mass'.*m, b, k"),
        ({"m": [0, 1]}, "above 0"),
        ({"k": [6, 4]}, "low to high"),
        ({"k": [1, 2, 3]}, "a number or"),
        ({"k": True}, "a number or"),
        ({"k": float("nan")}, "a number or"),
        ({"sigma": -1}, "at least 0"),
    ],
)
def test_bad_keywords_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        describe(DAMPER.under(keywords))
