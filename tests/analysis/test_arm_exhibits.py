from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fuzzy_rllib.analysis import registry
from fuzzy_rllib.analysis.settings import EvaluationSettings
from fuzzy_rllib.analysis.subject import Subject
from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.denfis import DenfisSettings
from fuzzy_rllib.policies.fql import FQLSettings
from fuzzy_rllib.policies.saturating import ZeroSettings
from fuzzy_rllib.records import CurvePoint
from fuzzy_rllib.report import style
from fuzzy_rllib.report.studies import Study
from fuzzy_rllib.sweep.planning import make_plan

ENV = EnvSettings(id="fuzzy_rllib/TwoLinkArm-v0", kwargs={"max_episode_steps": 20})
EVALUATION = EvaluationSettings(conditions={"nominal": {}, "payload": {"regime": "payload"}})
TASK = describe(ENV)


def measure(names, settings, policy=None):
    checkpoint = Checkpoint(settings, TASK, policy or settings.build(TASK))
    return registry.measure(names, Subject(0, ENV, EVALUATION, checkpoint))


def test_a_cluster_is_mapped_in_the_inputs_own_units():
    policy = DenfisSettings().build(TASK)
    policy.centres[1, :, 0], policy.radii[1, 0] = torch.tensor([0.75, 0.25, 1]), 0.05
    row = {
        name: value for name, (value,) in measure(["rule_map"], DenfisSettings(), policy)["rule_map"].items()
    }
    assert (row["link"], row["action"], row["y_input"]) == (2, 20, "error_rate_2 (rad/s)")
    reach = 0.05 * np.sqrt(3)
    assert [row[name] for name in ("x", "y", "x_reach", "y_reach")] == pytest.approx(
        [0.1, -0.75, 0.4 * reach, 3 * reach]
    )


def test_the_report_gives_shares_of_pd_and_draws_each_link_in_each_condition():
    tables = {
        "pd": measure(["arm_tracking"], ZeroSettings()),
        "fql": measure(["arm_tracking", "rule_map"], FQLSettings()),
    }
    errors = {"pd": [2, 4, 10], "fql": [1, 1, 1]}
    runs = [
        SimpleNamespace(variant=name, seed=seed, scored=True, seconds=seed, score=lambda *_, mse=mse: mse)
        for name, by_seed in errors.items()
        for seed, mse in enumerate(by_seed)
    ]
    sweep = SimpleNamespace(
        plan=make_plan("two_link_arm"),
        runs=lambda variant=None: [run for run in runs if variant in (None, run.variant)],
        tables=lambda variant: {run.seed: tables[variant] for run in runs if run.variant == variant},
        curves=lambda variant: {
            run.seed: [CurvePoint(run.seed, 0, 0, {"train/rules_1": 3, "train/rules_2": 4 + run.seed})]
            for run in runs
            if run.variant == variant
        },
    )
    with style.drawing():
        exhibits = {exhibit.name: exhibit for exhibit in Study(sweep, None).exhibits()}
        assert b"fql, seed 0, link 2: 25 rules" in style.as_svg(exhibits["rule_map"].figure)
    shares = exhibits["arm_shares"].table
    assert (shares["variant"][0], shares["median, link 1"][0], shares["worst, link 2"][0]) == (
        "fql",
        0.25,
        0.5,
    )
    assert [column[1] for column in exhibits["arm_sizes"].table.values()] == ["fql", 3, 5, 6, 1]
    drawn = exhibits["arm_torque"].figure.axes[3].lines[0].get_ydata()
    assert drawn.tolist() == tables["pd"]["arm_tracking"]["torque_2"][20:]


@pytest.mark.parametrize(
    ("name", "message"), [("arm_tracking", "two-link arm"), ("rule_map", "fql, dfql or denfis")]
)
def test_an_analysis_that_cannot_apply_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        registry.check([name], describe(EnvSettings(id="CartPole-v1")), ZeroSettings(), has_teacher=False)
