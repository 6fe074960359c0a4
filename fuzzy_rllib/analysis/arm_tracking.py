"""The two-link arm's errors and torques over a seed's first test episode, in each condition."""

import numpy as np

from fuzzy_rllib.analysis.evaluation import play
from fuzzy_rllib.analysis.subject import Analysis, Subject
from fuzzy_rllib.cohort.streams import reporting_scenarios
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.envs.two_link_arm import DT, TwoLinkArm, commanded_torque
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.records import Table


def _measure(subject: Subject) -> dict[str, Table]:
    checkpoint, scenario = subject.checkpoint, reporting_scenarios(subject.seed, 1)
    table: Table = {name: [] for name in ("condition", "time", "error_1", "error_2", "torque_1", "torque_2")}
    for condition, keywords in subject.evaluation.conditions.items():
        env = subject.env.under(keywords)
        (episodes,) = play([checkpoint.policy], checkpoint.task, env, scenario, trajectories=True)
        obs, actions = episodes.obs[0].astype(float), episodes.actions[0]
        errors, torques = obs[:, ::2].round(6), commanded_torque(obs, actions).round(3)
        columns = np.full(len(obs), condition), (DT * np.arange(len(obs))).round(6), *errors.T, *torques.T
        for values, column in zip(table.values(), columns, strict=True):
            values += column.tolist()
    return {"arm_tracking": table}


def _obstacle(task: Task, policy: PolicySettings, has_teacher: bool) -> str | None:
    return None if task.metrics.keys() >= TwoLinkArm.metadata["metrics"].keys() else "the two-link arm"


ARM_TRACKING = Analysis(_measure, _obstacle)
