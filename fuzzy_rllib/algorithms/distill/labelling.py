"""The states that a student learns from, and its teacher's action values there."""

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
from fuzzy_rllib.policies.controller import Controller, actuator_for

MAX_COPIES = 4
"""More copies would be quicker, but each would then see only the beginnings of long episodes."""


class Labels(NamedTuple):
    obs: Tensor  # [seeds, states, obs_dim]
    values: Tensor  # [seeds, states, actions]
    stopped: dict[int, Exception]  # by position: seeds whose environment raised or diverged


def label_states(cohort: CohortSpec) -> Labels:
    """Let each seed's teacher drive the student's environment, with some random actions."""
    settings, task = cohort.algorithm, cohort.task
    copies = math.gcd(settings.labelled_states, MAX_COPIES)
    teachers = Stack([Controller(cohort.teachers[seed].policy, task) for seed in cohort.seeds])
    values_at = teachers.map(lambda teacher, obs: teacher.outputs(obs))
    actuator, draws = actuator_for(task), uniforms(cohort.seeds, "labelling actions", (2, copies))
    obs = np.empty((len(cohort.seeds), settings.labelled_states, task.obs_dim), np.float32)
    values = np.empty((*obs.shape[:2], task.out_dim), np.float32)
    with (
        closing(CohortEnvs(cohort.env, cohort.seeds, copies, "labelling")) as envs,
        np.errstate(all="ignore"),
    ):
        while envs.steps < settings.labelled_states:
            rows, draw = slice(envs.steps, envs.steps + copies), next(draws)
            obs[:, rows], values[:, rows] = envs.obs, values_at(torch.from_numpy(envs.obs)).numpy()
            random = (draw[:, 1] * task.out_dim).astype(np.int64)
            choices = np.where(draw[:, 0] < settings.labelling_epsilon, random, values[:, rows].argmax(-1))
            envs.step(actuator(choices))
    return Labels(torch.from_numpy(obs), torch.from_numpy(values), envs.stopped)
