"""Weighted least squares for DENFIS's consequents: in one batch, and recursively with forgetting."""

import functools

import numpy as np

RIDGE = 1e-3
"""A cluster often holds a single action, which makes that coordinate collinear with the constant."""
INITIAL_VARIANCE = 100.0
TRACE_LIMIT = 1000.0
"""Forgetting pauses above this trace of P. Directions that no sample excites would otherwise wind up."""


def fit(regressors: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The b [terms] that minimises sum w (y - v.b)^2 + ridge |b|^2, for regressors v [samples, terms]."""
    weighted = regressors.T * weights
    return np.linalg.solve(weighted @ regressors + RIDGE * np.eye(len(weighted)), weighted @ targets)


@functools.cache
def initial_covariance(terms: int) -> np.ndarray:
    return INITIAL_VARIANCE * np.eye(terms)


def update(
    b: np.ndarray,
    p: np.ndarray,
    v: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    forgetting: float,
    drift: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """New b and P after one sample for each row: b, v [rows, terms]; p [rows, terms, terms].

    The paper prints this recursion without the weight in the denominator, which is not least squares.
    """
    kept = np.where(p.trace(axis1=1, axis2=2) > TRACE_LIMIT, 1.0, forgetting)
    gain = (p * v[:, None]).sum(-1)
    scale = weights / (kept + weights * (v * gain).sum(-1))
    b = b + (scale * (targets - (v * b).sum(-1)))[:, None] * gain
    outer = gain[:, :, None] * gain[:, None]  # formed first, so that P stays exactly symmetric
    p = (p - scale[:, None, None] * outer) / kept[:, None, None]
    return b, p + drift * (initial_covariance(v.shape[1]) - p)
