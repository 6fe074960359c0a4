"""The means of what each update measures."""

from collections.abc import Collection

import torch
from torch import Tensor

MAX_MARKS = 24


class Tally:
    """Sums from each of the latest marks. Adding up the sums between marks would round differently."""

    saved = ("count", "_marks", "_sums_by_seed")

    def __init__(self, seeds: int, size: int) -> None:
        self.count = 0
        self._marks: tuple[int, ...] = (0,)
        self._sums = torch.zeros(1, seeds, size)  # [marks, seeds, size]

    def add(self, values: Tensor) -> None:
        """values: [seeds, size]."""
        self.count += 1
        self._sums += values

    def means(self) -> dict[int, Tensor]:
        """Means [seeds, size] by the count that they start from, oldest first; NaN where nothing followed."""
        return {mark: sums / (self.count - mark) for mark, sums in zip(self._marks, self._sums, strict=True)}

    def mark(self) -> None:
        if self._marks[-1] != self.count:
            self._marks = (*self._marks, self.count)[-MAX_MARKS:]
            self._sums = torch.cat([self._sums, torch.zeros_like(self._sums[:1])])[-MAX_MARKS:]

    def keep(self, marks: Collection[int]) -> None:
        """Go on as if only these marks had been made."""
        self._sums = self._sums[[mark in marks for mark in self._marks]]
        self._marks = tuple(mark for mark in self._marks if mark in marks)

    @property
    def _sums_by_seed(self) -> Tensor:
        return self._sums.transpose(0, 1)

    @_sums_by_seed.setter
    def _sums_by_seed(self, sums: Tensor) -> None:
        self._sums = sums.transpose(0, 1).contiguous()
