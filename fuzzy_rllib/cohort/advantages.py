"""Generalised advantage estimation (Schulman et al., arXiv 1506.02438)."""

import numpy as np


def generalised_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Every array is [seeds, time, envs]. `next_values` are of each step's own next observation.

    Only termination ends the bootstrap: an episode that was cut short still had a future.
    """
    advantages = rewards + gamma * np.where(terminated, 0.0, next_values) - values
    carried = gamma * gae_lambda * ~(terminated | truncated)
    for time in reversed(range(rewards.shape[1] - 1)):
        advantages[:, time] += carried[:, time] * advantages[:, time + 1]
    return advantages


def standardised(values: np.ndarray) -> np.ndarray:
    """Zero mean and unit variance within each row of [seeds, samples]."""
    return (values - values.mean(1, keepdims=True)) / (values.std(1, keepdims=True) + 1e-8)
