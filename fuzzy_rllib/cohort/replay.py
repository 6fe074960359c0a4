"""Uniform replay for a cohort: a ring of transitions for each seed."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzy_rllib.cohort.streams import uniforms


class Replay:
    """Named columns [seeds, capacity, ...]. Each seed samples its own rows by its own stream."""

    saved = ("_added", "_draws", "_filled")

    def __init__(self, seeds: Sequence[int], capacity: int, batch_size: int) -> None:
        self._capacity = capacity
        self._added = 0
        self._columns: dict[str, np.ndarray] = {}
        self._draws = uniforms(seeds, "replay", (batch_size,))
        self._first_rows = np.arange(len(seeds))[:, None] * capacity

    def add(self, transitions: dict[str, np.ndarray]) -> None:
        """Store columns [seeds, count, ...], over the oldest rows once the ring is full."""
        count = next(iter(transitions.values())).shape[1]
        rows = np.arange(self._added, self._added + count) % self._capacity
        for name, values in transitions.items():
            if name not in self._columns:
                self._open(name, values)
            self._columns[name][:, rows] = values
        self._added += count

    def sample(self) -> dict[str, Tensor]:
        """Columns [seeds, batch_size, ...], drawn with replacement."""
        rows = (next(self._draws) * min(self._added, self._capacity)).astype(np.intp) + self._first_rows
        return {
            name: torch.from_numpy(column.reshape(-1, *column.shape[2:]).take(rows, axis=0))
            for name, column in self._columns.items()
        }

    def _open(self, name: str, like: np.ndarray) -> None:
        self._columns[name] = np.empty((len(like), self._capacity, *like.shape[2:]), like.dtype)

    @property
    def _filled(self) -> dict[str, np.ndarray]:
        return {name: column[:, : self._added] for name, column in self._columns.items()}

    @_filled.setter
    def _filled(self, columns: dict[str, np.ndarray]) -> None:
        """A ring that has not yet wrapped fits into a larger one too."""
        for name, values in columns.items():
            self._open(name, values)
            self._columns[name][:, : values.shape[1]] = values
