"""Random streams. Each seed has its own for each purpose, so no draw depends on another seed or purpose."""

import math
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

_DRAWS_PER_BLOCK = 16_384


def _sequence(seed: int, purpose: str) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()),))


def stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(_sequence(seed, purpose))


def derived_seeds(seed: int, purpose: str, count: int) -> list[int]:
    """Seeds for `env.reset` or torch. Asking for more leaves the first ones as they were."""
    return _sequence(seed, purpose).generate_state(count).tolist()


def validation_scenarios(episodes: int) -> list[int]:
    """The reset seeds on which checkpoints and winners are chosen. All seeds share them."""
    return derived_seeds(0, "validation", episodes)


def reporting_scenarios(seed: int, episodes: int) -> list[int]:
    """The reset seeds of a seed's test episodes. All variants and conditions share them."""
    return derived_seeds(seed, "test", episodes)


class Uniforms:
    """Endless arrays [seeds, *shape] of U[0, 1), drawn in blocks since a call costs more than a draw."""

    saved = ("_taken",)

    def __init__(self, seeds: Sequence[int], purpose: str, shape: tuple[int, ...]) -> None:
        self._seeds, self._purpose, self._shape = seeds, purpose, shape
        self._taken = 0
        self._arrays = self._draw()

    def __next__(self) -> np.ndarray:
        array = next(self._arrays)
        self._taken += 1
        return array

    def restored(self) -> None:
        self._arrays = self._draw()

    def _draw(self) -> Iterator[np.ndarray]:
        size = math.prod(self._shape)
        # Each number uses up one output of the generator, so the count says where a stream stands.
        streams = [
            np.random.Generator(np.random.PCG64(_sequence(seed, self._purpose)).advance(self._taken * size))
            for seed in self._seeds
        ]
        block = max(1, _DRAWS_PER_BLOCK // size)
        while True:
            yield from np.stack([each.random((block, *self._shape)) for each in streams], axis=1)


def uniforms(seeds: Sequence[int], purpose: str, shape: tuple[int, ...]) -> Uniforms:
    return Uniforms(seeds, purpose, shape)
