"""One seed's validations so far: its curve, and the weights that may yet be chosen."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from fuzzy_rllib.cohort.state import Misfit

OTHER_PAUSES = "was validated at other steps"


@dataclass
class Pause:
    """One validation."""

    steps: int
    """Those of the training environments; `env_steps` also counts what `pretrain` spent."""
    env_steps: int
    updates: int
    values: dict[str, float]
    """The point of the curves, with NaN where nothing was measured."""
    merit: float
    """The higher the better; NaN for weights that may not be kept."""
    weights: dict[str, Tensor] | None
    mark: int
    """The count of the learner's tally."""
    returns: np.ndarray | None
    """Of the training episodes since the last pause."""
    losses: list[tuple[int, dict[str, float]]]
    """The learner's entries in `values`, had the last pause been at this or that earlier mark."""


class History:
    """A `whole` history keeps enough to leave pauses out later; another keeps two sets of weights."""

    def __init__(self, whole: bool, pauses: Iterable[Pause] = ()) -> None:
        self.whole = whole
        self.pauses: list[Pause] = []
        self.best: Pause | None = None
        for pause in pauses:
            self.add(pause)

    def add(self, pause: Pause) -> None:
        rivals = [self.best, *self.pauses[-1:]]
        self.pauses.append(pause)
        if pause.merit >= (self.best.merit if self.best else -math.inf):  # false for NaN
            self.best = pause
        if not self.whole:
            pause.returns, pause.losses = None, []
            for rival in rivals:
                if rival and rival is not self.best:
                    rival.weights = None


def mean_return(returns: Sequence[float]) -> float:
    return float(np.mean(returns)) if returns else math.nan


def thinned(pauses: list[Pause], steps: Collection[int]) -> tuple[list[Pause], list[float]]:
    """The pauses of a run that had paused only at these steps, and the returns since the last of them."""
    if (made := {pause.steps for pause in pauses}) == set(steps):
        return pauses, []
    if not made.issuperset(steps):
        raise Misfit(OTHER_PAUSES)
    kept: list[Pause] = []
    returns: list[float] = []
    for pause in pauses:
        if pause.returns is None:
            raise Misfit(OTHER_PAUSES)
        returns += pause.returns.tolist()
        if pause.steps in steps:
            losses = dict(pause.losses)[kept[-1].mark if kept else 0]
            values = pause.values | {"train/return": mean_return(returns)} | losses
            kept.append(replace(pause, values=values, returns=np.array(returns)))
            returns = []
    return kept, returns
