"""The states that a student learns from, and its teacher's outputs there."""

import math
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.cohort.rollouts import CohortEnvs
from fuzzy_rllib.cohort.stack import Stack
from fuzzy_rllib.cohort.streams import uniforms
from fuzzy_rllib.envs.task import DiscreteActions
from fuzzy_rllib.policies.controller import Controller, actuator_for

MAX_COPIES = 4
"""More copies would be quicker, but each would then see only the beginnings of long episodes."""


class Labels(NamedTuple):
    obs: Tensor  # [seeds, states, obs_dim]
    values: Tensor  # [seeds, states, out_dim]
    stopped: dict[int, Exception]  # by position: seeds whose environment raised or diverged


def label_states(cohort: CohortSpec, students: Stack | None = None, purpose: str = "labelling") -> Labels:
    """Let each seed's student, or else its teacher, drive the environment, with some random actions."""
    settings, task = cohort.algorithm, cohort.task
    copies = math.gcd(settings.labelled_states, MAX_COPIES)
    teachers = Stack([Controller(cohort.teachers[seed].policy, task) for seed in cohort.seeds])
    values_at = teachers.map(lambda teacher, obs: teacher.outputs(obs))
    drive = students.map(lambda member, obs: member.policy(obs)) if students else None
    discrete, actuator = isinstance(task.actions, DiscreteActions), actuator_for(task)
    draws = uniforms(cohort.seeds, f"{purpose} actions", (2 if discrete else 1 + task.out_dim, copies))
    obs = np.empty((len(cohort.seeds), settings.labelled_states, task.obs_dim), np.float32)
    values = np.empty((*obs.shape[:2], task.out_dim), np.float32)
    with (
        closing(CohortEnvs(cohort.env, cohort.seeds, copies, purpose)) as envs,
        np.errstate(all="ignore"),
    ):
        while envs.steps < settings.labelled_states:
            rows, draw = slice(envs.steps, envs.steps + copies), next(draws)
            obs[:, rows], values[:, rows] = envs.obs, values_at(torch.from_numpy(envs.obs)).numpy()
            outputs = drive(torch.from_numpy(envs.obs)).numpy() if drive else values[:, rows]
            explores = draw[:, 0] < settings.labelling_epsilon
            if discrete:
                choices = np.where(explores, (draw[:, 1] * task.out_dim).astype(np.int64), outputs.argmax(-1))
            else:
                choices = np.where(explores[..., None], 2 * draw[:, 1:].mT - 1, outputs)
            envs.step(actuator(torch.from_numpy(choices)).numpy())
    return Labels(torch.from_numpy(obs), torch.from_numpy(values), envs.stopped)
