"""Independent copies of an environment, stepped together."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fuzzy_rllib.errors import InputError


class Step(NamedTuple):
    """One row per copy. The arrays are the caller's to keep."""

    obs: np.ndarray  # float32 [copies, obs_dim]; after an episode's last step, its final observation
    reward: np.ndarray  # float64 [copies]
    terminated: np.ndarray  # bool [copies]
    truncated: np.ndarray  # bool [copies]
    link_rewards: np.ndarray | None = None  # float64 [copies, links], if the environment declares links

    @classmethod
    def idle(cls, copies: int, obs_dim: int, links: int) -> "Step":
        obs = np.zeros((copies, obs_dim), np.float32)
        link_rewards = np.zeros((copies, links)) if links else None
        return cls(obs, np.zeros(copies), np.zeros(copies, bool), np.zeros(copies, bool), link_rewards)


class EnvBatch(ABC):
    """Each copy has its own random generator, and behaves as one `gymnasium.make` of it would, bit for bit.

    Nothing resets by itself. A copy that raises is entered in `errors` and is idle from then on; the rest
    go on. An idle copy's row of a `Step` has a finite observation, no reward, and neither flag set.
    """

    def __init__(self, copies: int) -> None:
        self.copies = copies
        self.errors: dict[int, Exception] = {}

    @abstractmethod
    def reset(self, copies: np.ndarray, seeds: Sequence[int] | None = None) -> np.ndarray:
        """Start an episode in the copies with these indices, and return their observations.

        Without `seeds`, each copy's generator goes on from where it was.
        """

    @abstractmethod
    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        """Step the copies where `active` is true, with actions as `env.step` takes them; the rest idle."""

    @abstractmethod
    def metrics(self, copy: int) -> dict[str, float]:
        """The environment's own metrics for the episode that this copy has just ended."""

    def close(self) -> None:  # noqa: B027 - array plants hold nothing to release
        """Release what the copies hold."""

    def _without_failed(self, active: np.ndarray) -> np.ndarray:
        if self.errors:
            active = active.copy()
            active[list(self.errors)] = False
        return active


def declared_metrics(metadata: Mapping[str, Any], reported: Mapping[str, Any]) -> dict[str, float]:
    """The value of each metric that an environment declares, out of those it reported."""
    declared = metadata.get("metrics", {})
    if missing := [name for name in declared if name not in reported]:
        raise InputError(
            f'The environment declares {", ".join(map(repr, missing))} in metadata["metrics"], '
            'but the last step of an episode did not report that in info["metrics"].'
        )
    return {name: float(np.asarray(reported[name]).item()) for name in declared}
