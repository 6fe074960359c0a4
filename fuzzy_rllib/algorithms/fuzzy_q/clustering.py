"""The evolving clustering method, ECM (Kasabov and Song, 2002), for many independent learners at once.

No radius ever exceeds the threshold, and every sample seen so far stays inside some cluster, for as long as
a slot is free.
"""

from typing import NamedTuple

import numpy as np

from fuzzy_rllib.policies.linked import PARKED


class Opened(NamedTuple):
    """New clusters, an entry for each."""

    learner: np.ndarray
    slot: np.ndarray


def absorb(
    centres: np.ndarray, radii: np.ndarray, samples: np.ndarray, distances: np.ndarray, threshold: float
) -> Opened | None:
    """Give each learner one sample, changing its clusters in place. None if every sample was covered.

    samples [learners, coordinates]; centres [learners, coordinates, slots]; the rest [learners, slots].
    """
    learner = np.flatnonzero((distances > radii).all(-1))
    if not learner.size:
        return None
    diameters = distances[learner] + radii[learner]  # of the least ball around the cluster and the sample
    slot, diameter = diameters.argmin(-1), diameters.min(-1)
    fits = diameter <= 2 * threshold

    grown, slot, radius = learner[fits], slot[fits], diameter[fits] / 2
    pull = 1 - radius / distances[grown, slot]
    centres[grown, :, slot] += pull[:, None] * (samples[grown] - centres[grown, :, slot])
    radii[grown, slot] = radius

    learner = learner[~fits & (centres[learner, 0, -1] == PARKED)]  # slots fill in order
    slot = (centres[learner, 0] == PARKED).argmax(-1)
    centres[learner, :, slot] = samples[learner]
    return Opened(learner, slot)
