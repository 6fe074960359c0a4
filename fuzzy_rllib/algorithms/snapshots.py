"""When a cohort takes snapshots, and which of those that it is given it trusts."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any

import torch

from fuzzy_rllib.algorithms.snapshot_format import decode, encode
from fuzzy_rllib.algorithms.validation import Validator
from fuzzy_rllib.cohort.state import Misfit, Unsavable, restore, state_of
from fuzzy_rllib.records import Resumption, Snapshot

Report = Callable[[list[Snapshot | Resumption]], None]
"""An empty list asks for what waits to be sent at once."""

MAX_BYTES = 512 * 2**20
"""Of a cohort's snapshots together. They come back in one message, so larger ones are not taken."""
_REPORT_BYTES = 16 * 2**20
# Snapshots that are larger or slower than this come that much less often.
_USUAL_BYTES, _USUAL_SECONDS = 64 * 2**20, 1.0
_WORTH_CONTINUING = 1 / 20  # of the interval: a cohort that took less is simply trained again


@dataclass(frozen=True)
class Resuming:
    """What a cohort is told about snapshots."""

    keys: dict[int, str]
    """By seed, a digest of all that decides its steps. Only a snapshot with the same key is restored."""
    interval: float
    """Seconds."""
    stored: dict[int, bytes] = field(default_factory=dict, repr=False)
    """By seed."""


@dataclass
class Saved:
    """What one seed's snapshot holds."""

    key: str
    software: str
    env_steps: int
    stage_ends: list[int]
    seconds: float
    """The seed's share of the training time so far."""
    state: dict[str, Any]


def by_moment(resuming: Resuming, report: Report) -> list[dict[int, Saved]]:
    """The sound snapshots by seed, in groups that can go on as one cohort."""
    groups: dict[tuple[int, ...], dict[int, Saved]] = defaultdict(dict)
    refused = defaultdict(list)
    for seed, content in sorted(resuming.stored.items()):
        try:
            saved = _checked(content, resuming.keys[seed])
        except Misfit as misfit:
            refused[str(misfit)].append(seed)
        else:
            groups[saved.env_steps, *saved.stage_ends][seed] = saved
    if refused:
        report([Resumption(seeds, refusal=reason) for reason, seeds in refused.items()])
    return list(groups.values())


def _checked(content: bytes, key: str) -> Saved:
    with _or_misfit():
        saved = Saved(**decode(content))
    if saved.software != _software():
        raise Misfit(f"was taken with {saved.software}")
    if saved.key != key:
        raise Misfit("belongs to another run")
    return saved


@contextmanager
def _or_misfit() -> Iterator[None]:
    """No snapshot may fail a run, or every later attempt would meet it again."""
    try:
        yield
    except Misfit:
        raise
    except Exception as error:
        raise Misfit("has another layout") from error


class Timekeeper:
    """Times a cohort's training, and takes its snapshots when they are due; without `resuming`, never."""

    def __init__(
        self, validator: Validator, resuming: Resuming | None, report: Report, started: float
    ) -> None:
        self._validator, self._algorithm = validator, validator.algorithm
        self._seeds, self._envs = self._algorithm.cohort.seeds, self._algorithm.runner.envs
        self._resuming, self._report, self._started = resuming, report, started
        self._earlier = [0.0] * len(self._seeds)
        self._safe = 0  # the steps of the last snapshot, pretraining included
        self._due = started + resuming.interval if resuming else math.inf

    def resume(self, saved: list[Saved]) -> None:
        """Raises `Misfit`, after which the algorithm is of no use."""
        if saved[0].env_steps > self._algorithm.stage_ends[-1]:
            raise Misfit("lies past the end of this run")
        with _or_misfit():
            restore(self._validator, [each.state for each in saved])
        for each in saved:
            each.state.clear()  # or a second copy of the replay would stay in memory
        self._earlier, self._safe = [each.seconds for each in saved], self._algorithm.env_steps
        continued = saved[0].stage_ends != self._algorithm.stage_ends
        self._report([Resumption(self._seeds, self._envs.steps, continued)])

    def seconds(self, position: int) -> float:
        return self._earlier[position] + (time.perf_counter() - self._started) / len(self._seeds)

    def snapshot_if_due(self) -> None:
        resuming, began = self._resuming, time.perf_counter()
        if resuming and began >= self._due and self._algorithm.env_steps > self._safe:
            self._safe = self._algorithm.env_steps
            size = self._snapshot(resuming.keys, final=False)
            ended = time.perf_counter()
            stretch = max(1, size / _USUAL_BYTES, (ended - began) / _USUAL_SECONDS)
            self._due = ended + resuming.interval * stretch

    def snapshot_for_longer_runs(self) -> None:
        if self._resuming and self._algorithm.cohort.algorithm.budget_keys():
            spent = sum(map(self.seconds, range(len(self._seeds))))
            if spent >= self._resuming.interval * _WORTH_CONTINUING:
                self._snapshot(self._resuming.keys, final=True)

    def _snapshot(self, keys: dict[int, str], final: bool) -> int:
        """Send every training seed's snapshot, and return their size. A stopped seed keeps its older one."""
        size = unsent = 0
        batch: list[Snapshot | Resumption] = []
        for position, seed in enumerate(self._seeds):
            if position in self._envs.stopped:
                continue
            try:
                content = self._encoded(keys[seed], position)
            except Unsavable:
                self._resuming = None
                break
            batch.append(Snapshot(seed, self._envs.steps, content, final))
            size, unsent = size + len(content), unsent + len(content)
            if unsent >= _REPORT_BYTES:
                self._send(batch)
                batch, unsent = [], 0
        self._send(batch)
        return size

    def _encoded(self, key: str, position: int) -> bytes:
        saved = Saved(
            key=key,
            software=_software(),
            env_steps=self._envs.steps,
            stage_ends=list(self._algorithm.stage_ends),
            seconds=self.seconds(position),
            state=state_of(self._validator, position, len(self._seeds)),
        )
        if len(content := encode(vars(saved))) * len(self._seeds) > MAX_BYTES:
            raise Unsavable("the cohort's state is too large")
        return content

    def _send(self, batch: list[Snapshot | Resumption]) -> None:
        if batch:
            self._report(batch)
            self._report([])


@cache
def _software() -> str:
    """With anything else, going on would give weights that no uninterrupted run gives."""
    packages = [f"{name} {version(name)}" for name in ("fuzzy-rllib", "torch", "numpy", "gymnasium")]
    return ", ".join([*packages, torch.backends.cpu.get_cpu_capability()])
