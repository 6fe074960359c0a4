"""How closely one set of action values follows another. Arguments are [states, actions]."""

import numpy as np
import scipy  # loads `special` on first use, so that planning does not

TEMPERATURE = 2.0


def agrees(reference: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Whether the greedy actions are the same, [states]."""
    return reference.argmax(1) == copy.argmax(1)


def softened_kl(reference: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """KL(reference || copy) in nats, between the softmaxes at `TEMPERATURE`, [states]."""
    log_p, log_q = (scipy.special.log_softmax(values / TEMPERATURE, axis=1) for values in (reference, copy))
    return (np.exp(log_p) * (log_p - log_q)).sum(1)


def correlation(reference: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis; 0 where either side is constant."""
    a, b = (values - values.mean(-1, keepdims=True) for values in (reference, copy))
    spread = np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
    return (a * b).sum(-1) / np.where(spread == 0, 1, spread)


def certified(reference: np.ndarray, copy: np.ndarray, any_offset: bool = False) -> np.ndarray:
    """Where every value's error is below half the reference's lead, which proves agreement, [states].

    Adding one number to all of a state's values changes no decision. With `any_offset` the errors are
    measured after the best such shift, which proves the same on more states.
    """
    errors = copy - reference
    worst = np.ptp(errors, axis=1) / 2 if any_offset else np.abs(errors).max(1)
    ordered = np.sort(reference, axis=1)
    return 2 * worst < np.ptp(ordered[:, -2:], axis=1)
