"""Fuzzy sets. Memberships are logarithms: a softmax of their sums is the normalised product, without 0/0."""

import math
from typing import Literal

from torch import Tensor

SetShape = Literal["gaussian", "triangular"]

MIN_WIDTH = 1e-4
MAX_WIDTH = 1e4
ANY_LOG_WIDTH = 9.0
"""A set this wide holds every value alike: its rule has no condition on that input."""
MIN_MEMBERSHIP = 1e-12
"""What a triangle gives outside its base. Where no rule fires, those that miss the fewest inputs decide."""


def widths_from(log_widths: Tensor) -> Tensor:
    """Widths are learned as logarithms, which keeps them positive."""
    return log_widths.clamp(math.log(MIN_WIDTH), math.log(MAX_WIDTH)).exp()


def log_membership(shape: SetShape, x: Tensor, centres: Tensor, widths: Tensor) -> Tensor:
    """The logarithm of each set's membership; the arguments broadcast.

    gaussian:    exp(-(x - c)^2 / (2 w^2))
    triangular:  max(0, 1 - |x - c| / w), with x held to [-1, 1] so that the outermost sets are shoulders
    """
    if shape == "gaussian":
        distance = (x - centres) / widths
        return -0.5 * distance * distance
    distance = (x.clamp(-1.0, 1.0) - centres) / widths
    return (1.0 - distance.abs()).clamp(min=MIN_MEMBERSHIP).log()
