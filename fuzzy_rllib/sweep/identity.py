"""Digests of all that decides a run's weights and scores. Names and the clock play no part."""

import hashlib
import importlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium

from fuzzy_rllib.analysis import registry as analyses
from fuzzy_rllib.records import Lineage, PlannedRun
from fuzzy_rllib.sweep.user_code import entry_module, installed_sources, named_modules, sources
from fuzzy_rllib.sweep.variant import VariantSettings


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def code_files(folder: Path, settings: dict[str, Any]) -> dict[str, Path]:
    """The user's modules that a variant reaches, and all of an installed package that it names.

    The named modules must be importable. They are imported, since they may extend the path to reach others.
    """
    named = named_modules(settings)
    for module in named:
        importlib.import_module(module)
    reached = [entry_module(gymnasium.registry[settings["env"]["id"].rpartition(":")[2]])]
    files = {name: path for name, path in sources(folder, [*named, *reached]).items() if path.is_file()}
    for module in named:
        files |= installed_sources(folder, module)
    return files


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def code_digest(files: Mapping[str, Path]) -> str:
    """Where the files lie and how their lines end makes no difference."""
    return digest({name: file_digest(path) for name, path in files.items()})


def training_digest(settings: VariantSettings, code: str, teacher: str | None) -> str:
    """Of all but the seed. `teacher` is the teacher's own digest, so renaming a teacher retrains nothing."""
    return digest(_training_settings(settings), settings.algorithm.revision, code, teacher)


def lineage_of(settings: VariantSettings, code: str, teacher: str | None) -> Lineage | None:
    if not (budget := settings.algorithm.budget_keys()):
        return None
    training = _training_settings(settings)
    training["algorithm"] = {key: value for key, value in training["algorithm"].items() if key not in budget}
    del training["evaluation"]["validations"]
    shared = digest(training, settings.algorithm.revision, code, teacher)
    return Lineage(digest=shared, env_steps=settings.algorithm.total_env_steps())


def _training_settings(settings: VariantSettings) -> dict[str, Any]:
    training = settings.model_dump(mode="json")
    training["algorithm"].pop("teacher", None)
    training["evaluation"] = {key: training["evaluation"][key] for key in settings.evaluation.training_keys}
    return training


def planned_runs(settings: VariantSettings, training: str, seeds: Iterable[int]) -> list[PlannedRun]:
    evaluation = settings.evaluation
    testing = digest(evaluation.model_dump(mode="json"), analyses.revisions(evaluation.analyses))
    return [
        PlannedRun(
            seed=seed, identity=digest(training, seed), evaluation_identity=digest(training, seed, testing)
        )
        for seed in seeds
    ]
