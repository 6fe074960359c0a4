"""Initial weights that depend on a run's seed alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fuzzy_rllib.cohort.streams import derived_seeds


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's global generator, from which layers draw their weights, and restore it afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derived_seeds(seed, "weights", 1)[0])
        yield
