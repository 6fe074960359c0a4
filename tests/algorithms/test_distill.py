from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from scipy.special import huber, rel_entr, softmax

from fuzzy_rllib.algorithms.distill.imitation import imitation_loss
from fuzzy_rllib.algorithms.distill.labelling import label_states
from fuzzy_rllib.algorithms.distill.settings import DistillSettings
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.algorithms.training import train
from fuzzy_rllib.analysis.settings import EvaluationSettings
from fuzzy_rllib.cohort.rollouts import Diverged
from fuzzy_rllib.cohort.streams import derived_seeds
from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.feedback import LinearFeedback, PIDSettings
from fuzzy_rllib.policies.mlp import MLPSettings
from fuzzy_rllib.policies.seeding import seeded
from fuzzy_rllib.policies.tsk import TSKSettings
from fuzzy_rllib.policies.tsk_grid import GridTSKSettings

ENV = EnvSettings(id="fuzzy_rllib/MassSpringDamper-v0", kwargs={"max_episode_steps": 40})
TASK = describe(ENV)
GRID = GridTSKSettings(memberships=7, width=0.9)
FORCES = np.array(TASK.actions.values)
SHORT = {"labelled_states": 150, "offline_batch_size": 64, "offline_epochs": 2, "monotonic_inputs": [0, 1]}
SHORT |= {"env_steps": 30, "learning_starts": 10, "target_interval": 7}


def cohort_of(seeds, policy=GRID, teacher=None, **algorithm):
    teacher, teachers = teacher or MLPSettings(hidden=[9]), {}
    for seed in seeds:
        with seeded(1000 + seed):
            teachers[seed] = Checkpoint(teacher, TASK, teacher.build(TASK))
    return CohortSpec(ENV, TASK, DistillSettings(teacher="teacher", **algorithm), policy, seeds, teachers)


def trained(cohort, on_points=lambda points: None):
    return train(cohort, EvaluationSettings(checkpoint="last", validation_episodes=2), on_points)


def test_the_offline_loss_is_the_sum_of_its_five_terms():
    rng = np.random.default_rng(0)
    settings = DistillSettings(teacher="t", l1=0.3, monotonicity=0.7, monotonic_inputs=["error", 1])
    policy = GRID.build(TASK)
    policy.consequents.data = torch.tensor(8 * rng.standard_normal((343, 11, 1)), dtype=torch.float32)
    obs, teacher = (rng.standard_normal(shape).astype(np.float32) for shape in [(50, 3), (50, 11)])

    def values(at):
        return policy(torch.tensor(at, dtype=torch.float32)).detach().double().numpy()

    def soft_force(at):
        return softmax(values(at) / 2, axis=1) @ FORCES

    terms = [
        -np.log(softmax(values(obs), axis=1)[np.arange(50), teacher.argmax(1)]).mean(),
        rel_entr(softmax(teacher / 2, axis=1), softmax(values(obs) / 2, axis=1)).sum(1).mean(),
        huber(1, values(obs) - teacher).mean(),
        policy.consequents.abs().mean().item(),
        np.mean(
            [np.maximum(0, soft_force(obs - step) - soft_force(obs + step)) for step in 0.05 * np.eye(3)[:2]]
        ),
    ]
    loss, reported = imitation_loss(
        settings, settings.penalty(TASK), policy, *map(torch.tensor, (obs, teacher))
    )
    assert min(terms) > 0.05
    assert loss.item() == pytest.approx(np.dot([1, 4, 0.1, 0.3, 0.7], terms), rel=1e-5)
    assert reported.tolist() == pytest.approx(terms[:3], rel=1e-5)


@pytest.mark.parametrize(("sign", "penalised"), [(1, False), (-1, True)])
def test_only_a_falling_response_is_penalised(sign, penalised):
    penalty = DistillSettings(teacher="t", l1=0, monotonic_inputs=[0, 1]).penalty(TASK)
    policy = LinearFeedback(np.array([[3, sign, -5]]), TASK)
    assert (penalty(policy, {"weight": torch.ones(1)}, torch.zeros(1, 3)) > 0) == penalised


def test_labelled_states_are_the_teachers_own_trajectory():
    cohort = cohort_of([4], teacher=PIDSettings(), labelled_states=35, labelling_epsilon=0)
    labels, env = label_states(cohort), gymnasium.make(ENV.id)
    obs, _ = env.reset(seed=derived_seeds(4, "labelling", 1)[0])
    for labelled, values in zip(labels.obs[0], labels.values[0], strict=True):
        action = abs(FORCES - obs @ [35, 8, 2]).argmin()
        assert (labelled.tolist(), values.argmax()) == (obs.tolist(), action)
        obs = env.step(action)[0]


def test_a_one_rule_student_recovers_a_linear_teacher_without_fine_tuning():
    settings = {"labelled_states": 1024, "offline_epochs": 150, "offline_lr": 3, "huber": 0, "env_steps": 0}
    cohort = cohort_of([0], TSKSettings(rules=1), PIDSettings(kp=12, kd=3, ki=0), **settings)
    points = []
    (student,) = trained(cohort, points.extend)
    unseen = label_states(replace(cohort, seeds=[1], teachers={1: cohort.teachers[0]}))
    agreement = student.checkpoint.policy(unseen.obs[0]).argmax(1) == unseen.values[0].argmax(1)
    assert agreement.float().mean() > 0.9
    assert [(point.env_steps, point.updates) for point in points] == [(0, 0), (1024, 600)]
    assert points[-1].values["train/kl"] < 0.1
    labelled = label_states(cohort).obs[0].numpy()
    assert (student.covered[0] <= labelled).all()
    assert (student.covered[1] >= labelled).all()


@pytest.mark.parametrize("policy", [GRID, TSKSettings(rules=3)], ids=["tsk_grid", "tsk"])
def test_a_seed_is_bit_identical_in_any_cohort(policy):
    cohorts = [[7], [7, 0, 1], [0, 1, 2, 3, 4, 5, 6, 8, 9, 7]]
    runs = [trained(cohort_of(seeds, policy, **SHORT)) for seeds in cohorts]
    own = [results[seeds.index(7)] for seeds, results in zip(cohorts, runs, strict=True)]
    assert len({run.checkpoint.weights_sha256 for run in own}) == 1
    assert len({run.checkpoint.weights_sha256 for run in runs[2]}) == 10
    assert (own[0].env_steps, own[0].updates) == (150 + 30, 2 * 3 + 20)


def test_a_teacher_that_is_not_finite_stops_only_its_own_seed():
    cohort = cohort_of([0, 1], **SHORT)
    cohort.teachers[0].policy[1].weight.data.fill_(np.nan)
    broken, sound = trained(cohort)
    assert isinstance(broken.stopped_by, Diverged)
    assert sound.checkpoint.weights_sha256 == trained(cohort_of([1], **SHORT))[0].checkpoint.weights_sha256


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match="no input 'speed'"):
        DistillSettings(teacher="t", monotonic_inputs=["speed"]).check(TASK, GRID)
    with pytest.raises(ValueError, match="nothing is learned"):
        DistillSettings(teacher="t", cross_entropy=0, kl=0, huber=0)
