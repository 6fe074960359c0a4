"""Initial weights that depend on a run's seed alone."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from fuzzy_rllib.cohort.streams import derived_seeds


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators from which layers draw their weights, and restore them afterwards."""
    [weights_seed] = derived_seeds(seed, "weights", 1)
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(weights_seed)
        random.seed(weights_seed)
        np.random.seed(weights_seed)  # noqa: NPY002 - a user's policy may draw from it
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
