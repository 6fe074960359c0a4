"""`policy.json`: where a bundle came from, what it takes and gives, how it scored, and its rules."""

import codecs
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from fuzzy_rllib.deploy.recording import STATES, Covered, Recording
from fuzzy_rllib.deploy.rule_system import RuleSystem
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError

MANIFEST = "policy.json"
Model = TypeVar("Model", bound=BaseModel)


class Provenance(BaseModel):
    sweep: str
    variant: str
    seed: int
    run_id: str
    chosen_because: str
    status: str
    env_steps: int
    updates: int
    weights_sha256: str
    software: str
    policy: dict[str, Any]
    algorithm: dict[str, Any]
    pruned_from: int | None = None
    """How many rules training left, if `prune` has removed some since."""
    refitted: bool = False
    """Whether `prune` has also changed consequents."""

    def __str__(self) -> str:
        pruned = f", pruned from {self.pruned_from} rules" if self.pruned_from else ""
        pruned += " and refitted" if self.refitted else ""
        return f"{self.sweep}: {self.variant}, seed {self.seed}{pruned}"


class Episodes(BaseModel):
    reset_seeds: list[int]
    """One episode each, begun with `env.reset(seed=...)`."""
    scores: dict[str, float | None]
    """Each metric's mean over them; None if it is not finite."""


class Condition(BaseModel):
    keywords: dict[str, Any]
    """Laid over the environment's own."""
    validation: Episodes
    test: Episodes


class Objective(BaseModel):
    """The validation score that the sweep chooses by."""

    metric: str
    condition: str


class Manifest(BaseModel):
    format_version: Literal[1] = 1
    provenance: Provenance
    spaces: Task
    covered: Covered | None
    """None for a fixed controller."""
    environment: EnvSettings
    objective: Objective
    conditions: dict[str, Condition]
    onnx_sha256: str = ""
    rules: RuleSystem | None

    def condition(self, name: str | None) -> tuple[str, Condition]:
        """The condition of this name, or by default the one that the sweep chooses by."""
        name = self.objective.condition if name is None else name
        if name not in self.conditions:
            raise InputError(f"The bundle has no condition {name!r}. It has: {', '.join(self.conditions)}.")
        return name, self.conditions[name]

    def metric(self, name: str | None) -> str:
        """The metric of this name, or by default the one that the sweep chooses by."""
        name = self.objective.metric if name is None else name
        if name not in self.spaces.metrics:
            raise InputError(f"The bundle has no metric {name!r}. It has: {', '.join(self.spaces.metrics)}.")
        return name


def read_file(bundle: str | Path, name: str) -> bytes:
    path = Path(bundle, name).expanduser()
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. A bundle is the folder that `fuzzy-rllib pull` writes."
        ) from error


def parse(model: type[Model], text: bytes, where: str | Path) -> Model:
    try:
        return model.model_validate_json(text.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format_version",):
            problem = f"has format {first['input']}, and this release reads format 1. Upgrade fuzzy-rllib"
        else:
            problem = f"is damaged ({'.'.join(map(str, first['loc'])) or 'JSON'}: {first['msg']})"
        raise InputError(f"{where} {problem}.") from error


def read_manifest(bundle: str | Path) -> Manifest:
    return parse(Manifest, read_file(bundle, MANIFEST), Path(bundle, MANIFEST))


def read_recording(bundle: str | Path) -> Recording:
    return parse(Recording, read_file(bundle, STATES), Path(bundle, STATES))
