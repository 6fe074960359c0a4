"""Inference over seeds. Every function takes one finite value per seed, or one paired difference per seed.

SciPy's Wilcoxon test is exact only without ties, or slow; saturated scores tie all the time, so the exact
distribution is built here. The tests hold everything on this page against SciPy and statsmodels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy  # loads `special` on first use, which most commands never come to
from numpy.typing import ArrayLike, NDArray

ALPHA = 0.05
EXACT_UP_TO = 300
"""Beyond this many non-zero differences, Wilcoxon's normal approximation takes over."""
RESAMPLES = 2000

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. One seed gives no interval."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def zero_width(self) -> bool:
        """The seeds happened to agree. That is no certainty: a rarer outcome may not have come up."""
        return self.low is not None and self.low == self.high


def wilcoxon(differences: ArrayLike, alternative: Literal["two-sided", "greater"] = "two-sided") -> float:
    """The signed-rank test's p-value. Zeros are dropped and ties share a rank; all zeros give 1."""
    ranks, positive = _signed_ranks(differences)
    if len(ranks) == 0:
        return 1.0
    against = int(ranks[~positive].sum())
    if alternative == "greater":
        return _rank_sum_cdf(ranks, against)
    return min(1.0, 2 * _rank_sum_cdf(ranks, min(against, int(ranks[positive].sum()))))


def shift_sign(differences: ArrayLike) -> int:
    """Which way the signed ranks lean: 1, -1 or 0. It need not be the sign of the mean."""
    ranks, positive = _signed_ranks(differences)
    return int(np.sign(ranks[positive].sum() - ranks[~positive].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0).tolist()


def mean_interval(values: ArrayLike) -> Estimate:
    """The mean with its Student-t interval."""
    sample = np.asarray(values, dtype=float)
    if len(sample) == 1:
        return Estimate(float(sample[0]))
    mean, half_width = map(float, mean_band(sample))
    return Estimate(mean, mean - half_width, mean + half_width)


def mean_band(values: ArrayLike) -> tuple[Floats, Floats]:
    """From [seeds, ...] to the mean [...] and the half-width [...] of its Student-t interval."""
    sample = np.asarray(values, dtype=float)
    count = len(sample)
    if count == 1:
        return sample[0], np.zeros_like(sample[0])
    offsets = sample - sample[0]  # equal values then give their own mean and a width of exactly zero
    quantile = scipy.special.stdtrit(count - 1, 1 - ALPHA / 2)
    half_width = quantile * offsets.std(axis=0, ddof=1) / math.sqrt(count)
    return sample[0] + offsets.mean(axis=0), half_width


def interquartile_mean(values: ArrayLike) -> Estimate:
    """The mean of the middle half of the seeds, with a percentile bootstrap interval."""
    sample = np.sort(np.asarray(values, dtype=float))
    count, cut = len(sample), len(sample) // 4
    resampled = np.sort(sample[_resamples(count)], axis=1)  # [resamples, seeds]
    return _percentile_interval(
        sample[cut : count - cut].mean(), resampled[:, cut : count - cut].mean(axis=1), count
    )


def probability_of_improvement(variant: ArrayLike, baseline: ArrayLike) -> Estimate:
    """The chance that a random seed of `variant` scores above a random seed of `baseline`; a tie is half.

    The two list the same seeds, and the percentile bootstrap resamples them in pairs.
    """
    ours, theirs = np.asarray(variant, dtype=float), np.asarray(baseline, dtype=float)
    count, order = len(ours), np.argsort(theirs)
    weights = np.zeros((1 + RESAMPLES, count))  # how often each seed is drawn; row 0 is the sample itself
    weights[0] = 1
    np.add.at(weights, (np.arange(1, 1 + RESAMPLES)[:, None], _resamples(count)), 1)
    lowest = np.pad(
        weights[:, order].cumsum(axis=1), ((0, 0), (1, 0))
    )  # the weight of the k lowest baselines
    below = lowest[:, np.searchsorted(theirs[order], ours, "left")]
    not_above = lowest[:, np.searchsorted(theirs[order], ours, "right")]
    chances = (weights * (below + not_above)).sum(axis=1) / (2 * count**2)
    return _percentile_interval(chances[0], chances[1:], count)


def no_worse(advantages: Sequence[ArrayLike | None], margin: float) -> list[tuple[float, bool]]:
    """Non-inferiority for a family: per member, Holm's adjusted p and whether it is shown to be no worse.

    An advantage is positive where the variant is better, and None where seeds are missing. The test is
    one-sided at 2.5%, the level of one end of a 95% interval. Ranks forgive a rare collapse, so the interval
    of the mean must also stay within the margin.
    """
    p_values = [1.0 if each is None else wilcoxon(np.add(each, margin), "greater") for each in advantages]
    lows = [None if each is None else mean_interval(each).low for each in advantages]
    return [
        (p, p <= ALPHA / 2 and low is not None and low > -margin)
        for p, low in zip(holm(p_values), lows, strict=True)
    ]


def _signed_ranks(differences: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Twice the rank of each non-zero difference, which keeps shared ranks whole, and which are positive."""
    values = np.asarray(differences, dtype=float)
    values = values[values != 0]
    _, group, sizes = np.unique(np.abs(values), return_inverse=True, return_counts=True)
    return (2 * sizes.cumsum() - sizes + 1)[group], values > 0


def _rank_sum_cdf(ranks: NDArray[np.int64], observed: int) -> float:
    """P(sum <= observed) when a fair coin decides whether each rank enters the sum."""
    if len(ranks) > EXACT_UP_TO:
        return float(scipy.special.ndtr((2 * observed - ranks.sum()) / np.linalg.norm(ranks)))
    ways = np.zeros(observed + 1)
    ways[0] = 1.0
    for rank in ranks[ranks <= observed]:
        ways[rank:] = ways[rank:] + ways[:-rank]
    return min(1.0, float(ways.sum() / 2.0 ** len(ranks)))


def _resamples(count: int) -> NDArray[np.int64]:
    """Seed indices [resamples, count], from a fixed stream: the same scores give the same interval."""
    return np.random.default_rng(0).integers(count, size=(RESAMPLES, count))


def _percentile_interval(value: float, resampled: Floats, count: int) -> Estimate:
    if count == 1:
        return Estimate(float(value))
    low, high = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(float(value), float(low), float(high))
