"""A student's first rules, placed where its teacher goes."""

import warnings

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor

from fuzzy_rllib.policies.tsk import TSK

RANGE_IN_DEVIATIONS = 2
NARROWEST = 0.3


@torch.no_grad()
def place_rules(student: TSK, obs: Tensor, targets: Tensor, rng: np.random.Generator) -> None:
    """Scale the inputs to these states, and put a rule on each cluster of states and target actions."""
    deviation = obs.std(0, correction=0)
    varies = deviation > 0
    student.scale.centre[varies] = obs.mean(0)[varies]
    student.scale.radius[varies] = RANGE_IN_DEVIATIONS * deviation[varies]
    x = student.scale(obs)
    points = torch.cat([x, targets], dim=1).double().numpy()
    with warnings.catch_warnings(action="ignore"):  # of an empty cluster, whose rule stays where it was
        _, cluster_of = kmeans2(points, student.rules, minit="++", rng=rng)
    for rule in np.unique(cluster_of).tolist():
        inside = x[torch.from_numpy(cluster_of == rule)]
        student.centres[rule] = inside.mean(0).clamp(-1.0, 1.0)
        if student.sets == "gaussian":
            student.log_widths[rule] = (2 * inside.std(0, correction=0)).clamp(min=NARROWEST).log()
