"""Gradient descent on a stack: for each minibatch, every seed's gradient, its clipping, and Adam's step."""

from collections.abc import Sequence
from functools import cached_property, reduce

import torch
from torch import Tensor

from fuzzy_rllib.cohort.adam import BlockAdam, adam_step_
from fuzzy_rllib.cohort.compiling import Compiled, compiled
from fuzzy_rllib.cohort.stack import Loss, Stack, clip_factor

Minibatch = Sequence[Tensor]
"""The loss's arguments, each [seeds, samples, ...]."""


class Descent:
    """Takes all the seeds through each minibatch together, so that they share the cost of every call."""

    def __init__(self, stack: Stack, optimizer: BlockAdam, loss: Loss, max_norm: float) -> None:
        self._optimizer = optimizer
        self._backward = stack.gradient(loss, max_norm)

    def steps(self, minibatches: Sequence[Minibatch]) -> Sequence[Tensor]:
        """One update for each minibatch. Returns the loss's statistics [seeds, ...] for each."""
        statistics = []
        for minibatch in minibatches:
            statistics.append(self._backward(*minibatch))
            self._optimizer.advance()
        return statistics


class CompiledDescent:
    """The same, up to rounding, as one compiled call for each seed and minibatch.

    A seed goes through all the minibatches before the next begins, while its weights and moments are in the
    cache. The code knows nothing of the cohort, so a seed's result cannot depend on it.
    """

    def __init__(self, stack: Stack, optimizer: BlockAdam, loss: Loss, max_norm: float) -> None:
        self._stack, self._optimizer, self._max_norm = stack, optimizer, max_norm
        self._gradient = stack.gradient_of_one_seed(loss)
        self._libraries: dict[tuple[torch.Size, ...], Compiled] = {}

    def steps(self, minibatches: Sequence[Minibatch]) -> Sequence[Tensor]:
        """One update for each minibatch. Returns the loss's statistics [seeds, ...] for each."""
        updates = []
        for minibatch in minibatches:
            rates = self._optimizer.next_rates()
            columns = [column.contiguous().unbind() for column in minibatch]  # the library ignores strides
            by_seed = [[rates, *rows] for rows in zip(*columns, strict=True)]
            shapes = tuple([column.shape for column in minibatch])
            if shapes not in self._libraries:
                self._libraries[shapes] = compiled(self._update, self._states[0] + by_seed[0])
            updates.append((self._libraries[shapes], by_seed))
        statistics = [
            update(state + by_seed[position])
            for position, state in enumerate(self._states)
            for update, by_seed in updates
        ]
        return torch.stack(statistics).unflatten(0, (self._stack.size, -1)).unbind(1)

    @cached_property
    def _states(self) -> list[list[Tensor]]:
        """For each seed, views of its tensors, then of its parameters' first and second moments."""
        stacked = list(self._stack.tensors.values())
        for moments in self._optimizer.moments():
            stacked += self._stack.like_parameters(moments).values()
        return [[tensor[position] for tensor in stacked] for position in range(self._stack.size)]

    def _update(self, *values: Tensor) -> Tensor:
        """What is compiled. `values` are one of `_states`, Adam's rates, and that seed's minibatch."""
        remaining = iter(values)
        names = self._stack.block_numbers
        tensors, firsts, seconds = (
            {name: next(remaining) for name in each} for each in (self._stack.tensors, names, names)
        )
        rates, *minibatch = remaining
        statistics, *gradients = self._gradient(tensors, *minibatch)
        norm = reduce(torch.add, [gradient.square().sum() for gradient in gradients]).sqrt()
        factor = clip_factor(norm, self._max_norm)
        for (name, block), gradient in zip(names.items(), gradients, strict=True):
            adam_step_(tensors[name], factor * gradient, firsts[name], seconds[name], rates[block])
        return statistics
