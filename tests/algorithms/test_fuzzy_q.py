"""Whole runs of `fuzzy_q`, through RLlib and the evaluation that every sweep uses."""

import functools

import gymnasium
import numpy as np
import pytest
import torch

from fuzzy_rllib.algorithms.fuzzy_q.settings import FuzzyQSettings
from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.registry import policy_settings
from fuzzy_rllib.running.trial import CohortJob, run_cohort

ARM = {"id": "fuzzy_rllib/TwoLinkArm-v0", "kwargs": {"max_episode_steps": 100}}
POLICIES = {
    "fql": {"name": "fql"},
    "dfql": {"name": "dfql", "max_rules": 70},
    "discrete": {"name": "dfql", "max_rules": 70, "discrete": True},
    "denfis": {"name": "denfis", "max_rules": 70},
}


class Probe(gymnasium.Env):
    """One state. Action a costs 1 + a, and every step ends the episode in the way that `ends` names."""

    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, ends="terminated", noise=0, unlucky_share=0):
        self.ends, self.noise, self.unlucky_share = ends, noise, unlucky_share

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.unlucky, self.steps = self.np_random.random() < self.unlucky_share, 0
        return np.full(2, 0.5, np.float32), {}

    def step(self, action):
        self.steps += 1
        obs = np.full(2, np.nan if self.unlucky and self.steps == 700 else 0.5, np.float32)
        return (
            obs,
            self.np_random.normal(-1 - action, self.noise),
            self.ends == "terminated",
            self.ends == "truncated",
            {},
        )


gymnasium.register("FuzzyQProbe-v0", Probe)


def run(env, policy, seeds, teachers=None, evaluation=None, **algorithm):
    settings = {
        "env": env,
        "algorithm": {"name": "fuzzy_q", "env_steps": 500, "gamma": 0.8} | algorithm,
        "policy": POLICIES[policy],
        "evaluation": {"episodes": 1, "validation_episodes": 1, "validations": 2, "checkpoint": "last"}
        | (evaluation or {}),
    }
    points = []
    outcomes = run_cohort(CohortJob(settings, seeds, teachers or {}), points.extend, debug=True)
    return {outcome.seed: outcome for outcome in outcomes}, points


def digest(outcome):
    return outcome.training.weights_sha256


@functools.cache
def arm_teachers():
    outcomes, _ = run(ARM, "dfql", list(range(10)))
    return {seed: outcome.training.checkpoint for seed, outcome in outcomes.items()}


@pytest.mark.parametrize(
    ("env", "policy"),
    [*((ARM, policy) for policy in POLICIES), *(("CartPole-v1", p) for p in ("dfql", "denfis"))],
)
def test_a_seed_trains_alike_in_any_cohort_at_any_position(env, policy):
    def train(seeds):
        if env is ARM and policy == "denfis":
            return run(env, policy, seeds, {seed: arm_teachers()[seed] for seed in seeds}, teacher="dfql")[0]
        return run(env, policy, seeds)[0]

    ten, three, one = train(list(range(10))), train([9, 0, 4]), train([4])
    for seed, outcome in [*three.items(), *one.items()]:
        assert outcome.training.checkpoint == ten[seed].training.checkpoint
        assert outcome.evaluation == ten[seed].evaluation
    assert len(set(map(digest, ten.values()))) == 10


@pytest.mark.parametrize("policy", ["fql", "dfql", "denfis"])
@pytest.mark.parametrize(("ends", "expected"), [("terminated", [-1, -2]), ("truncated", [-5, -6])])
def test_a_probe_gives_its_known_values_and_only_termination_stops_the_bootstrap(policy, ends, expected):
    outcomes, _ = run({"id": "FuzzyQProbe-v0", "kwargs": {"ends": ends}}, policy, [0], env_steps=1000)
    learned = Checkpoint.from_bytes(outcomes[0].training.checkpoint).policy
    assert learned(torch.full((1, 2), 0.5))[0].tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("policy", ["dfql", "denfis"])
def test_a_seed_that_diverges_leaves_the_others_untouched(policy):
    probes = [{"id": "FuzzyQProbe-v0", "kwargs": {"noise": 1, "unlucky_share": share}} for share in (0, 0.5)]
    healthy, mixed = (run(probe, policy, [0, 1, 2, 3], env_steps=1000)[0] for probe in probes)
    assert {outcome.training.status for outcome in mixed.values()} == {"finished", "diverged"}
    for seed, outcome in mixed.items():
        assert (digest(outcome) == digest(healthy[seed])) == (outcome.training.status == "finished")


def test_denfis_beats_pd_tenfold_and_logs_its_rules():
    evaluation = {"validations": 1, "analyses": ["arm_tracking", "rule_map"]}
    outcomes, points = run(ARM["id"], "denfis", [0], evaluation=evaluation, env_steps=4000, drift=0)
    training, scores, tables = (
        outcomes[0].training,
        outcomes[0].evaluation.test["default"],
        outcomes[0].evaluation.tables,
    )
    assert scores["mse_1"][0] < 0.1 * 0.1345
    assert scores["mse_2"][0] < 0.1 * 0.0177

    last = points[-1].values
    assert last["train/rules"] == last["train/rules_1"] + last["train/rules_2"] == training.rules
    assert tables["rule_map"]["link"].count(2) == last["train/rules_2"]
    assert set(tables["rule_map"]["action"]) == {-50, -20, 0, 20, 50}
    assert np.mean(np.square(tables["arm_tracking"]["error_2"])) == pytest.approx(
        scores["mse_2"][0], rel=1e-3
    )
    assert np.abs(tables["arm_tracking"]["torque_1"]).max() == pytest.approx(
        scores["max_torque_1"][0], rel=1e-4
    )


def test_the_offline_start_gives_rules_before_the_first_step():
    teacher = arm_teachers()[3]
    assert Checkpoint.from_bytes(teacher).extras["states"].shape == (500 // 20, 4)
    _, points = run(ARM, "denfis", [3], {3: teacher}, teacher="dfql")
    assert max(point.values["train/rules"] for point in points if point.env_steps == 0) >= 6


def test_ppo_trains_a_tsk_policy_on_the_arm():
    settings = {
        "env": ARM,
        "algorithm": {"name": "ppo", "env_steps": 16384, "minibatch_size": 512, "lr": 0.01, "gamma": 0.8},
        "policy": {"name": "tsk", "rules": 2},
        "evaluation": {"episodes": 1, "validation_episodes": 1, "validations": 1},
    }
    fixed = settings | {"algorithm": {"name": "none"}, "policy": {"name": "zero"}}
    (learned,), (alone,) = (
        run_cohort(CohortJob(each, [0]), lambda points: None) for each in (settings, fixed)
    )
    assert learned.evaluation.test["default"]["mse_1"][0] < 0.5 * alone.evaluation.test["default"]["mse_1"][0]


def test_what_cannot_train_is_refused_with_the_reason():
    task, taught = describe(EnvSettings(id=ARM["id"])), FuzzyQSettings(teacher="other")
    denfis, dfql, tsk = (policy_settings({"name": name}) for name in ("denfis", "dfql", "tsk"))
    with pytest.raises(InputError, match="fql, dfql and denfis, not tsk"):
        FuzzyQSettings().check(task, tsk)
    with pytest.raises(InputError, match="only denfis"):
        taught.check(task, dfql)
    with pytest.raises(InputError, match="not tsk"):
        taught.check_teacher(task, denfis, tsk, "ppo")
    with pytest.raises(InputError, match="trained by fuzzy_q, not by none"):
        taught.check_teacher(task, denfis, denfis, "none")
    with pytest.raises(InputError, match="3, but 5"):
        taught.check_teacher(task, denfis, policy_settings({"name": "dfql", "levels": 5}), "fuzzy_q")
