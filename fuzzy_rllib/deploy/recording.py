"""Observations that a policy really met, with what it made of them: the truth that exports are checked on."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

# Artifacts of a run.
STATES = "states.json"  # a `Recording`
COVERED = "covered.json"  # `Covered`, if the policy was trained
RULES = "rules.json"  # a `wording.RuleListing`, for a rule base
ONNX = "policy.onnx"  # for a user's own policy

TOLERANCE = 1e-4
"""How far two formats may differ, as a share of the range of an action or of a state's scores."""


class ExportError(RuntimeError):
    """A format does not do what the checkpoint does. Commands exit with status 1."""


class Recording(BaseModel):
    format_version: Literal[1] = 1
    states: list[list[float]]
    """[N, obs_dim]."""
    actions: list[list[float]]
    """[N, entries]; a discrete action is one entry."""
    near_ties: list[int]
    """The states whose best two choices are so close that rounding may decide between them."""
    met: int
    """How many of the states, the first ones, come from episodes. The rest were drawn at random."""
    export_error: str | None = None
    """Why a user's own policy could not be exported."""

    def visited(self) -> np.ndarray:
        """The states from episodes, float32 [met, obs_dim]."""
        return np.array(self.states[: self.met], np.float32)


class Covered(BaseModel):
    """The lowest and the highest value of each input during training."""

    format_version: Literal[1] = 1
    low: list[float]
    high: list[float]


def near_ties(scores: np.ndarray) -> list[int]:
    """The rows of scores [N, decisions, choices] in which some decision's best two choices nearly tie."""
    if scores.shape[-1] < 2:
        return []
    ranked = np.sort(scores, axis=-1)
    margin, spread = ranked[..., -1] - ranked[..., -2], ranked[..., -1] - ranked[..., 0]
    rounding = np.finfo(scores.dtype).eps * 100 * np.abs(scores).max(axis=-1)
    return np.flatnonzero((margin <= TOLERANCE * spread + rounding).any(axis=-1)).tolist()
