import json
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

from fuzzy_rllib.analysis import agreement, registry
from fuzzy_rllib.analysis.fidelity import disagreement_by_density
from fuzzy_rllib.analysis.rule_usage import Usage, usage_of
from fuzzy_rllib.analysis.settings import EvaluationSettings
from fuzzy_rllib.analysis.subject import Subject
from fuzzy_rllib.cohort.streams import reporting_scenarios
from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.feedback import PIDSettings
from fuzzy_rllib.policies.fuzzy_pd import FuzzyPDSettings
from fuzzy_rllib.policies.mlp import MLPSettings
from fuzzy_rllib.policies.tsk import TSKSettings
from fuzzy_rllib.policies.tsk_grid import GridTSKSettings
from fuzzy_rllib.report import style
from fuzzy_rllib.report.fidelity import association
from fuzzy_rllib.report.studies import Study

ENV = EnvSettings(id="fuzzy_rllib/MassSpringDamper-v0", kwargs={"max_episode_steps": 60})
TASK = describe(ENV)
CONDITIONS = {"nominal": {"regime": "nominal"}, "stress": {"regime": "stress"}}
STUDENT, TEACHER = (Checkpoint(each, TASK, each.build(TASK)) for each in (FuzzyPDSettings(), PIDSettings()))
NAMES = ["fidelity", "rule_usage", "pruning", "surface"]


@pytest.fixture(scope="module")
def tables():
    evaluation = EvaluationSettings(episodes=3, conditions=CONDITIONS, checkpoint_metric="mae")
    measured = registry.measure(NAMES, Subject(5, ENV, evaluation, STUDENT, TEACHER))
    return json.loads(json.dumps(measured, allow_nan=False))


def actions_of(policy, obs):
    return Controller(policy, TASK)(torch.tensor(np.array(obs))).numpy()


def episodes_of(policy, regime):
    """The test episodes by Gymnasium's own loop: each one's observations and MAE."""
    env, episodes = gymnasium.make(ENV.id, regime=regime, **ENV.kwargs), []
    for seed in reporting_scenarios(5, 3):
        seen = [env.reset(seed=seed)[0]]
        for _ in range(60):
            obs, *_, info = env.step(actions_of(policy, seen[-1:])[0])
            seen.append(obs)
        episodes.append((seen[:-1], info["metrics"]["mae"]))
    return episodes


def test_divergence_and_correlation_are_scipys():
    a, b = np.random.default_rng(0).normal(0, 3, (2, 20, 11))
    entropy = stats.entropy(softmax(a / 2, axis=1), softmax(b / 2, axis=1), axis=1)
    assert agreement.softened_kl(a, b) == pytest.approx(entropy)
    assert agreement.correlation(a, b) == pytest.approx(stats.pearsonr(a, b, axis=1).statistic)


def test_the_margin_condition_by_hand():
    teacher = np.array([[2.0, 0, -1]] * 3)
    student = np.array([[1.1, 0.9, -1], [1.0, 1.0, -1], [7.0, 5.5, 4]])
    assert agreement.certified(teacher, student).tolist() == [True, False, False]
    assert agreement.certified(teacher, student, any_offset=True).tolist() == [True, False, True]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 2**32), st.integers(2, 6), st.floats(0.01, 3))
def test_a_certified_state_always_agrees(seed, actions, noise):
    teacher, error = np.random.default_rng(seed).standard_normal((2, 200, actions))
    student = teacher + noise * error
    shifted = agreement.certified(teacher, student, any_offset=True)
    assert (agreement.certified(teacher, student) <= shifted).all()
    assert (shifted <= agreement.agrees(teacher, student)).all()


def test_density_quartiles_share_out_a_bin_whatever_the_order():
    bins = np.array([[0, 0], [0, 1], *[[5, 5]] * 6])
    disagrees = np.array([1, 1, 1, 1, 0, 0, 0, 0], bool)
    for order in (slice(None), slice(None, None, -1)):
        assert disagreement_by_density(bins[order], disagrees[order]) == pytest.approx(
            [1, 1 / 3, 1 / 3, 1 / 3]
        )


def test_usage_of_the_seven_set_grid_at_rest():
    usage = usage_of(
        GridTSKSettings(memberships=7, width=0.9).build(TASK), TASK, [np.zeros((300, 3), np.float32)]
    )
    membership = np.exp(-0.5 * (np.arange(-3, 4) / 0.9) ** 2)
    firing = np.einsum("i,j,k->ijk", *[membership / membership.sum()] * 3).ravel()
    assert usage.mean == pytest.approx(firing, rel=1e-4)
    assert (usage.effective_rules, usage.active.sum(), usage.ranking()[0]) == (27, 1, 171)


def test_rules_are_ranked_by_three_scaled_statistics():
    usage = Usage(np.array([0.5, 0.1, 0.4]), np.array([0.5, 1, 0.6]), np.array([0.0, 0.01, 0.009]), 0)
    assert usage.ranking().tolist() == [2, 1, 0]  # 2.3, 2.2 and 1.5


def test_fidelity_matches_gymnasiums_own_loop(tables):
    taught, own = episodes_of(TEACHER.policy, "stress"), episodes_of(STUDENT.policy, "stress")
    rates = [np.mean(actions_of(STUDENT.policy, obs) != actions_of(TEACHER.policy, obs)) for obs, _ in taught]
    assert tables["fidelity_scenarios"]["disagreement"][3:] == pytest.approx(rates)
    assert tables["fidelity_scenarios"]["gap"][3:] == pytest.approx(
        [s[1] - t[1] for s, t in zip(own, taught, strict=True)]
    )
    assert tables["fidelity"]["agreement"][1] == pytest.approx(1 - np.mean(rates))
    cells = tables["disagreement_map"]
    assert sum(cells["states"]) == 2 * 3 * 60
    assert sum(cells["disagreements"]) == pytest.approx(180 * (2 - sum(tables["fidelity"]["agreement"])))


def test_pruning_matches_gymnasiums_own_loop(tables):
    states = [obs for regime in CONDITIONS for obs, _ in episodes_of(STUDENT.policy, regime)]
    pruned = STUDENT.policy.subset(usage_of(STUDENT.policy, TASK, np.array(states)).ranking()[:8])
    same = actions_of(pruned, np.concatenate(states)) == actions_of(STUDENT.policy, np.concatenate(states))
    rows = {tuple(row[:-1]): row[-1] for row in zip(*tables["pruning_scores"].values(), strict=True)}
    assert tables["pruning"]["rules"] == [8, 8, 16, 16]
    assert tables["pruning"]["agreement"][0] == pytest.approx(same.mean())
    assert same.mean() < 1
    for rules, policy in {8: pruned, 25: STUDENT.policy}.items():
        mae = np.mean([mae for _, mae in episodes_of(policy, "stress")])
        assert rows["test", rules, "stress", "mae"] == pytest.approx(mae)


def test_the_surface_holds_forces_in_newtons(tables):
    force = {(round(x, 3), round(y, 3)): u for x, y, u in zip(*tables["surface"].values(), strict=True)}
    assert [force[point] for point in [(0, 0), (2, 0), (0.6, 0), (0, -2.5)]] == [0, 20, 8, -12]


def test_association_is_pooled_and_within_seeds():
    points = {0: [(0.1, 0.3), (0.2, 0.4), (0.3, 0.5)], 1: [(0.4, 0.0), (0.6, 0.01), (0.5, 0.1)]}
    rows = [{"seed": seed, "disagreement": x, "gap": y} for seed in points for x, y in points[seed]]
    found = association(rows)
    assert found["pooled"] == pytest.approx(1 - 6 * 56 / (6 * 35))
    assert (found["within seeds"].value, found["harmless"]) == (pytest.approx(0.75), "1 of 2")
    assert association([row | {"gap": 0} for row in rows])["within seeds"] is None


def test_the_report_draws_every_analysis(tables):
    runs = [SimpleNamespace(variant="$student$", seed=seed) for seed in (5, 6)]
    plan = SimpleNamespace(variants=[SimpleNamespace(name="$student$")], select=SimpleNamespace(metric="mae"))
    sweep = SimpleNamespace(plan=plan, runs=lambda: runs, tables=lambda variant: {5: tables, 6: tables})
    with style.drawing():
        exhibits = {exhibit.name: exhibit for exhibit in Study(sweep, None).exhibits()}
        assert b"error (m)" in style.as_svg(exhibits["disagreement-map-1"].figure)
    assert sum(exhibit.figure is not None for exhibit in exhibits.values()) == 7
    assert [each.value for each in exhibits["fidelity"].table["same action"]] == tables["fidelity"][
        "agreement"
    ]
    assert exhibits["pruning-scores"].table["rules"] == [8, 16, 25] * 2


@pytest.mark.parametrize(
    ("name", "policy", "message"),
    [
        ("fidelity", TSKSettings(), "needs a teacher"),
        ("rule_usage", MLPSettings(), "needs a policy with rules"),
        ("pruning", TSKSettings(rules=1), "two or more rules"),
        ("prunning", TSKSettings(), "Unknown analysis 'prunning'.*pruning"),
    ],
)
def test_an_analysis_that_cannot_apply_is_refused(name, policy, message):
    with pytest.raises(InputError, match=message):
        registry.check([name], TASK, policy, has_teacher=False)
