"""Each run's latest snapshot: one artifact, and a tag by which it is found."""

from collections import defaultdict

from pydantic import BaseModel

from fuzzy_rllib.records import PlannedRun, Snapshot, Variant
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.experiment import Entry, Experiment

FILE = "snapshot.safetensors"
TAG = "fuzzy.snapshot"


class _Tag(BaseModel):
    """Only a guide: the worker checks what the file itself says."""

    lineage: str | None
    seed: int
    env_steps: int
    final: bool


class Snapshots:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._runs = experiment.entries("run")
        self._relatives: dict[tuple[str | None, int], set[str]] = defaultdict(set)  # by lineage and seed
        for identity, entry in self._runs.items():
            if tag := _tag_of(entry):
                self._relatives[tag.lineage, tag.seed].add(identity)

    def write(self, variant: Variant, planned: PlannedRun, snapshot: Snapshot) -> None:
        entry, lineage = self._runs[planned.identity], variant.lineage.digest if variant.lineage else None
        tag = _Tag(lineage=lineage, seed=planned.seed, env_steps=snapshot.env_steps, final=snapshot.final)
        self._experiment.artifacts(entry).write({FILE: snapshot.data})
        self._experiment.log(entry, tags={TAG: tag.model_dump_json()})
        self._relatives[lineage, planned.seed].add(planned.identity)

    def read(self, variant: Variant, planned: PlannedRun) -> bytes | None:
        """The run's own snapshot, or else the furthest that a run of another length left within this one."""
        entry = self._runs.get(planned.identity)
        if not (entry and TAG in entry.tags):
            entry = self._furthest_relative(variant, planned.seed)
        try:
            return self._experiment.artifacts(entry).read(FILE) if entry else None
        except FileNotFoundError:
            return None

    def settle(self, planned: PlannedRun) -> None:
        """Once a run's training is stored, only a snapshot for longer runs is of any use."""
        entry = self._runs[planned.identity]
        if (tag := _tag_of(entry)) and not tag.final:
            self._experiment.artifacts(entry).delete(FILE)
            self._experiment.log(entry, tags={TAG: None})

    def _furthest_relative(self, variant: Variant, seed: int) -> Entry | None:
        if not (lineage := variant.lineage):
            return None
        relatives = [self._runs[each] for each in sorted(self._relatives.get((lineage.digest, seed), ()))]
        by_steps = {
            tag.env_steps: entry
            for entry in relatives
            if (tag := _tag_of(entry))
            and tag.env_steps <= lineage.env_steps
            and entry.tags[layout.STATUS] != "running"  # its file may be replaced at any moment
        }
        return by_steps[max(by_steps)] if by_steps else None


def _tag_of(entry: Entry) -> _Tag | None:
    text = entry.tags.get(TAG)
    return _Tag.model_validate_json(text) if text else None
