"""Shapley values: each input's share of how an output differs from its mean over background states.

An input that is left out takes its value from a background state, whatever the others are.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

EXACT_EVALUATIONS = 2**21
"""All coalitions are evaluated if that takes no more than this; otherwise orders of inputs are sampled."""


class Shapley(NamedTuple):
    values: np.ndarray  # [N, inputs, outputs]; their sum over inputs is the output less the baseline
    baseline: np.ndarray  # [outputs]
    exact: bool


def shapley(function: Callable[[np.ndarray], np.ndarray], obs: np.ndarray, background: np.ndarray) -> Shapley:
    """For a function from [M, inputs] to [M, outputs], at observations [N, inputs]."""
    inputs = obs.shape[1]
    exact = 2**inputs * len(background) * len(obs) <= EXACT_EVALUATIONS or inputs <= 4
    if exact:
        coalitions, without, weights = _all_coalitions(inputs)
        present = coalitions[:, None]
    else:
        rounds = np.clip(EXACT_EVALUATIONS // (len(obs) * len(background) * (inputs + 1) * 2), 1, 16)
        background = np.tile(background, (2 * rounds, 1))
        present, ranks = _growing_coalitions(inputs, len(background))

    values = []
    for state in obs:
        mixed = np.where(present, state, background)  # [coalitions, background, inputs]
        outputs = function(mixed.reshape(-1, inputs)).reshape(*mixed.shape[:2], -1)
        if exact:
            means = outputs.mean(axis=1)
            # Differences first, so that an input without influence gets exactly 0.
            values.append(np.einsum("ic,ico->io", weights, means - means[without]))
        else:
            values.append(
                np.take_along_axis(np.diff(outputs, axis=0), ranks.T[..., None], axis=0).mean(axis=1)
            )
    return Shapley(np.array(values), function(background).mean(axis=0), exact)


def _all_coalitions(inputs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Who is in each, bool [coalitions, inputs]; then, both [inputs, coalitions], which coalition is left
    when an input leaves, and the weight of that difference."""
    coalitions, bits = np.arange(2**inputs), 1 << np.arange(inputs)[:, None]
    present = (coalitions & bits).astype(bool)
    by_size = np.array([0, *(1 / (inputs * math.comb(inputs - 1, others)) for others in range(inputs))])
    return present.T, coalitions & ~bits, present * by_size[present.sum(axis=0)]


def _growing_coalitions(inputs: int, orders: int) -> tuple[np.ndarray, np.ndarray]:
    """Random orders, each with its reverse: who has joined, [inputs + 1, orders, inputs], and when."""
    ranks = np.random.default_rng(0).permuted(np.tile(np.arange(inputs), (orders // 2, 1)), axis=1)
    ranks = np.vstack([ranks, inputs - 1 - ranks])
    return ranks < np.arange(inputs + 1)[:, None, None], ranks
