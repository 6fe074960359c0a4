"""Where and how dynamic fuzzy Q-learning adds a rule (after Er and Deng, 2004)."""

import numpy as np

from fuzzy_rllib.policies.fql import HALF_HEIGHT
from fuzzy_rllib.policies.linked import PARKED

LONE_GAP = 0.25
"""The gap that sets the width of an input's only set."""


def propose(centres: np.ndarray, x: np.ndarray, set_distance: float) -> tuple[np.ndarray, np.ndarray]:
    """For each learner, the centre of a rule at x, and whether it can be added.

    On each input the rule reuses the nearest set, or brings a new one at x. It cannot be added if it is a
    rule already or no slot is free. centres [learners, inputs, slots]; x [learners, inputs].
    """
    nearest = np.abs(centres - x[..., None]).argmin(-1, keepdims=True)
    sets = np.take_along_axis(centres, nearest, -1)[..., 0]
    proposed = np.where(np.abs(sets - x) > set_distance, x, sets)
    exists = (centres == proposed[..., None]).all(1).any(-1)
    return proposed, ~exists & (centres[:, 0, -1] == PARKED) & np.isfinite(x).all(-1)


def add_rule(centres: np.ndarray, widths: np.ndarray, centre: np.ndarray) -> int:
    """Put a rule in one learner's next slot, which is returned, and fit the widths to the new partition.

    Each set falls to one half at the farther of its two neighbours. centres, widths [inputs, slots].
    """
    slot = int((centres[0] == PARKED).argmax())
    centres[:, slot] = centre
    for used, width in zip(centres[:, : slot + 1], widths[:, : slot + 1], strict=True):
        sets, set_of_rule = np.unique(used, return_inverse=True)
        gaps = np.diff(sets, prepend=sets[0], append=sets[-1])
        reach = np.maximum(gaps[:-1], gaps[1:]) if len(sets) > 1 else np.array([LONE_GAP])
        width[:] = reach[set_of_rule] / HALF_HEIGHT
    return slot
