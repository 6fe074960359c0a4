"""The THEN side of Takagi-Sugeno-Kang rules.

Consequents are [rules, out_dim, terms]: a constant, and for first-order rules one slope per input after it.
"""

import torch
from torch import Tensor


def small_consequents(rules: int, out_dim: int, inputs: int, order: int) -> Tensor:
    """Near zero, so that a new policy prefers no action, yet not equal, so that rules can grow apart."""
    return 0.01 * torch.randn(rules, out_dim, 1 + order * inputs)


def evaluated(polynomials: Tensor, x: Tensor) -> Tensor:
    """Polynomials [..., terms] at points x [..., inputs]."""
    if polynomials.shape[-1] == 1:
        return polynomials.squeeze(-1)
    return (polynomials * torch.cat([torch.ones_like(x[..., :1]), x], dim=-1)).sum(-1)


def blend(firing: Tensor, consequents: Tensor, x: Tensor) -> Tensor:
    """sum_r firing_r (b_r + a_r . x), [N, out_dim]. Blending the coefficients first is one matrix product."""
    coefficients = (firing @ consequents.flatten(1)).unflatten(1, consequents.shape[1:])
    return evaluated(coefficients, x[:, None])


def shares(firing: Tensor, consequents: Tensor, x: Tensor) -> Tensor:
    """The terms of `blend` before they are summed, [N, rules, out_dim]."""
    return firing[:, :, None] * evaluated(consequents[None], x[:, None, None])
