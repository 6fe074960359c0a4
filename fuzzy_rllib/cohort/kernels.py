"""Stand-ins for the torch operations whose rounding depends on where in a stack a seed lies."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

aten = torch.ops.aten

CACHE_LINE = 16
"""In float32 numbers."""


def _in_fours(matrices: Tensor) -> Tensor:
    """Zero-pad both sides to multiples of 4, so that every matrix of the batch starts on a cache line."""
    _, rows, columns = matrices.shape
    if not (rows % 4 or columns % 4):
        return matrices
    if min(rows, columns) > 1 and matrices.stride(1) < matrices.stride(2):
        return _in_fours(matrices.mT).mT  # copying in memory order is several times faster
    return pad(matrices, (0, -columns % 4, 0, -rows % 4))


def _bmm(left: Tensor, right: Tensor) -> Any:
    """BLAS sums in another order for a matrix that starts off a cache line, and for one lone vector."""
    (_, rows, inner), columns = left.shape, right.shape[2]
    if inner == 1:
        return left * right
    aligned = not any(size % CACHE_LINE for size in (rows * inner, inner * columns, rows * columns))
    if aligned and min(rows, columns) > 1:
        return NotImplemented
    return torch.bmm(_in_fours(left), _in_fours(right))[:, :rows, :columns].contiguous()


def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    """On rows as short as ours, this is also up to four times faster than the fused kernel."""
    weights = (x - x.amax(dim, keepdim=True)).exp()
    return weights / weights.sum(dim, keepdim=True)


def _softmax_backward(gradient: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    return output * (gradient - (gradient * output).sum(dim, keepdim=True))


def _sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + (-x).exp())


def _softplus(x: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return x.relu() + (-(beta * x).abs()).exp().log1p() / beta


REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    aten.bmm.default: _bmm,
    aten._softmax.default: _softmax,
    aten._softmax_backward_data.default: _softmax_backward,
    # These fused kernels round differently in the tail of their vectorised loops; `exp` does not.
    aten.sigmoid.default: _sigmoid,
    aten.softplus.default: _softplus,
    aten.softplus_backward.default: lambda gradient, x, beta, threshold: gradient * _sigmoid(beta * x),
}
