import copy
import math

import gymnasium
import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax

from fuzzy_rllib.algorithms.distill.settings import DistillSettings, RoundsSettings
from fuzzy_rllib.algorithms.distill.simplifying import simplify
from fuzzy_rllib.algorithms.distill.targets import Choices, Commands
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.algorithms.training import train
from fuzzy_rllib.analysis.settings import EvaluationSettings
from fuzzy_rllib.cohort.rollouts import Diverged
from fuzzy_rllib.cohort.streams import derived_seeds
from fuzzy_rllib.deploy.extraction import rule_system
from fuzzy_rllib.deploy.wording import rule_texts
from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.feedback import PIDSettings
from fuzzy_rllib.policies.mlp import MLPSettings
from fuzzy_rllib.policies.sets import ANY_LOG_WIDTH
from fuzzy_rllib.policies.tsk import TSKSettings
from fuzzy_rllib.sweep.variant import VariantSettings

PENDULUM = EnvSettings(id="Pendulum-v1", kwargs={"max_episode_steps": 25})
DAMPER = EnvSettings(id="fuzzy_rllib/MassSpringDamper-v0", kwargs={"max_episode_steps": 25})
SHORT = {"teacher": "t", "rounds": 3, "labelled_states": 200, "round_updates": 150, "offline_batch_size": 64}


class Fragile(gymnasium.Env):
    """The state is the last action, but for seed 0's first round, where it is `shock`."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, shock):
        self.shock = shock

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shocked = seed in derived_seeds(0, "round 0", 1)
        return np.float32(self.np_random.uniform(-1, 1, 1)), {}

    def step(self, action):
        return np.float32([self.shock]) if self.shocked else action, -abs(action[0]), False, False, {}


gymnasium.register("Fragile-v0", Fragile, max_episode_steps=20)


def students(env, teacher, policy, seeds, **settings):
    task = describe(env)
    teachers = dict.fromkeys(seeds, Checkpoint(teacher, task, teacher.build(task)))
    cohort = CohortSpec(env, task, RoundsSettings(**SHORT | settings), policy, seeds, teachers)
    return train(cohort, EvaluationSettings(checkpoint="last", validation_episodes=1), lambda points: None)


@pytest.mark.parametrize(
    ("section", "policy", "kind"),
    [
        ({}, "tsk", RoundsSettings),
        ({"env_steps": 5000}, "tsk", RoundsSettings),
        ({"lr": 0.1}, "tsk", DistillSettings),
        ({"fine_tuning": "dqn"}, "tsk", DistillSettings),
        ({}, "tsk_grid", DistillSettings),
        ({"fine_tuning": "evolution"}, "mlp", RoundsSettings),
    ],
)
def test_the_student_and_the_keys_decide_the_method_and_a_stored_plan_keeps_it(section, policy, kind):
    algorithm = {"name": "distill", "teacher": "t"} | section
    settings = VariantSettings.model_validate(
        {"env": "CartPole-v1", "policy": {"name": policy}, "algorithm": algorithm}
    )
    assert type(settings.algorithm) is kind
    assert VariantSettings.model_validate(settings.model_dump(mode="json")) == settings


def test_dqn_fine_tuning_of_continuous_actions_names_the_way_out():
    with pytest.raises(InputError, match="fine_tuning: evolution"):
        DistillSettings(teacher="t").check(describe(PENDULUM), MLPSettings())


def test_dqn_refuses_rules_that_cannot_hold_action_values():
    with pytest.raises(InputError, match="`output: command` cannot hold"):
        DistillSettings(teacher="t").check(describe(DAMPER), TSKSettings(output="command"))


def test_targets_do_not_depend_on_the_scale_of_the_teachers_scores():
    scores = torch.tensor([[0.0, 1.0, -5.0], [3.0, 0.0, -1.0]])  # leads of 1 and 3
    expected = softmax(1.5 * scores.numpy(), axis=1)
    for same in (scores, 1e-3 * scores, 40 * scores - 700):
        np.testing.assert_allclose(Choices.targets(same), expected, rtol=1e-4)
    divergence = rel_entr(expected, softmax(scores.numpy(), axis=1)).sum(1).mean()
    assert Choices.error(scores, torch.tensor(expected)).item() == pytest.approx(divergence, rel=1e-5)


def test_going_past_a_bound_that_the_teacher_is_at_is_no_miss():
    targets = Commands.targets(torch.tensor([[4.0], [4.0], [-1.0], [0.5]]))
    assert Commands.error(torch.tensor([[3.0], [0.0], [-2.0], [2.5]]), targets).item() == (0 + 1 + 0 + 4) / 4


def test_simplifying_takes_out_exactly_what_is_idle():
    task = describe(PENDULUM)
    student = TSKSettings(rules=4).build(task).requires_grad_(False)
    wide = math.log(300)
    student.centres[:] = torch.tensor([[1, 1, 1], [-0.5, -0.5, 0], [-0.501, 0.5, 0], [0.5, 0, 0.3]])
    student.log_widths[:] = torch.tensor([[-6, -6, -6], [-1, -1, wide], [-1, -1, wide], [-1, wide, wide]])
    student.consequents[:, 0] = torch.tensor([[9, 0, 0, 0], [1, 0, 1e-4, 0], [-1, 0, 0, 0], [0, 0, 0, 2]])
    obs = torch.tensor(np.random.default_rng(0).uniform(-0.9, 0.9, (500, 3)) * [1, 1, 8]).float()
    before = copy.deepcopy(student)
    simplify(student, lambda: (student(obs) - before(obs)).square().mean().item(), 1e-5)
    assert student.rules == 3
    assert [str(text) for text in rule_texts(rule_system(student, task), centres=False)] == [
        "IF cos_angle is low AND sin_angle is low THEN action = 2 N m",
        "IF cos_angle is low AND sin_angle is high THEN action = -2 N m",
        "IF cos_angle is high THEN action = (0 + 0.5 · angular_velocity) N m",
    ]
    torch.testing.assert_close(student.contributions(obs).sum(1), student(obs))


def test_each_trial_of_simplifying_sees_the_outputs_of_a_fresh_policy():
    task, generator = describe(PENDULUM), torch.Generator().manual_seed(0)
    student, fresh = (TSKSettings(rules=5).build(task).requires_grad_(False) for _ in range(2))
    for values in student.parameters():
        values.uniform_(-1, 1, generator=generator)
    obs = torch.randn(100, 3, generator=generator)
    targets, agreements = student(obs), []

    def error():
        fresh.load_state_dict(student.state_dict())
        agreements.append(torch.equal(student(obs), fresh(obs)))
        return (student(obs) - targets).square().mean().item()

    simplify(student, error, 1e-3)
    assert len(agreements) > 50
    assert all(agreements)
    assert not torch.equal(student(obs), targets)


@pytest.mark.parametrize("env", [PENDULUM, DAMPER], ids=["continuous", "discrete"])
def test_a_linear_teachers_gains_are_recovered(env):
    teacher = PIDSettings(kp=1, kd=0, ki=0.1) if env is PENDULUM else PIDSettings(kp=12, kd=3, ki=0)
    policy = TSKSettings(rules=1, output="command")
    [trained] = students(env, teacher, policy, [0], env_steps=0, round_updates=400, tolerance=0.003)
    [rule] = rule_system(trained.checkpoint.policy, trained.checkpoint.task).groups[0].rules
    gains = [teacher.kp, teacher.kd, teacher.ki]
    # A discrete teacher shows only which of its forces, 4 N apart, is nearest. An unused input has no term.
    np.testing.assert_allclose(rule.consequent[0][1:], gains, rtol=0.1 if env is PENDULUM else 0.2)
    assert (trained.env_steps, trained.updates) == (600, 1200)


def test_fine_tuning_keeps_the_simplified_form_and_a_seed_ignores_its_cohort():
    teacher, policy = PIDSettings(kp=30, kd=3, ki=0), TSKSettings(rules=4)
    settings = {"tolerance": 0.03, "population": 4, "episodes": 1}
    [imitated] = students(DAMPER, teacher, policy, [5], env_steps=0, **settings)
    [alone] = students(DAMPER, teacher, policy, [5], env_steps=1000, **settings)
    other, same = students(DAMPER, teacher, policy, [2, 5], env_steps=1000, **settings)
    digests = [each.checkpoint.weights_sha256 for each in (alone, same, other, imitated)]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3
    before, after = imitated.checkpoint.policy, alone.checkpoint.policy
    assert (after.log_widths == ANY_LOG_WIDTH).any()
    assert (after.consequents == 0).any()
    assert after.rules == before.rules
    assert torch.equal(after.log_widths == ANY_LOG_WIDTH, before.log_widths == ANY_LOG_WIDTH)
    assert torch.equal(after.consequents == 0, before.consequents == 0)
    assert torch.equal(*(each.log_widths[:, None] == each.log_widths for each in (before, after)))
    assert after.as_tsk().centres.abs().max() <= 1


def test_a_network_can_be_the_student():
    teacher = PIDSettings(kp=1, kd=0, ki=0.1)
    [trained] = students(PENDULUM, teacher, MLPSettings(hidden=[8]), [0], env_steps=0)
    obs = torch.tensor([[0.6, 0.8, 2.0], [-0.8, 0.6, -1.0]])
    torch.testing.assert_close(
        trained.checkpoint.policy(obs), torch.tensor([[0.4], [-0.45]]), atol=0.05, rtol=0
    )


@pytest.mark.parametrize("shock", ["nan", "3e38"])
def test_a_seed_that_diverges_while_labelling_leaves_the_others_to_finish(shock):
    env = EnvSettings(id="Fragile-v0", kwargs={"shock": shock})
    settings = {"rounds": 2, "round_updates": 5, "env_steps": 1000, "population": 4}
    diverged, sound = students(env, MLPSettings(hidden=[]), TSKSettings(rules=2), [0, 1], **settings)
    assert isinstance(diverged.stopped_by, Diverged)
    assert (sound.stopped_by, sound.env_steps) == (None, 1400)


def test_a_commands_rules_give_the_same_scores_when_written_out():
    policy, obs = TSKSettings(output="command").build(describe(DAMPER)), torch.eye(3)
    torch.testing.assert_close(policy.as_tsk()(obs), policy(obs))
    torch.testing.assert_close(policy.contributions(obs).sum(1), policy(obs))
