"""Digests of all that decides a run's weights and scores. Names and the clock play no part."""

import hashlib
import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from fuzzy_rllib.analysis import registry as analyses
from fuzzy_rllib.records import PlannedRun
from fuzzy_rllib.sweep.user_code import installed_sources, sources
from fuzzy_rllib.sweep.variant import VariantSettings


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def code_digest(folder: Path, named: Collection[str], reached: Iterable[str]) -> str:
    """Of the user's modules, and of installed packages that the sweep file has `named`.

    Where the files lie and how their lines end makes no difference.
    """
    files = {name: path for name, path in sources(folder, [*named, *reached]).items() if path.is_file()}
    for module in named:
        files |= installed_sources(folder, module)
    contents = {name: path.read_bytes().replace(b"\r\n", b"\n") for name, path in files.items()}
    return digest({name: hashlib.sha256(content).hexdigest() for name, content in contents.items()})


def training_digest(settings: VariantSettings, code: str, teacher: str | None) -> str:
    """Of all but the seed. `teacher` is the teacher's own digest, so renaming a teacher retrains nothing."""
    training = settings.model_dump(mode="json")
    training["algorithm"].pop("teacher", None)
    training["evaluation"] = {key: training["evaluation"][key] for key in settings.evaluation.training_keys}
    return digest(training, settings.algorithm.revision, code, teacher)


def planned_runs(settings: VariantSettings, training: str, seeds: Iterable[int]) -> list[PlannedRun]:
    evaluation = settings.evaluation
    testing = digest(evaluation.model_dump(mode="json"), analyses.revisions(evaluation.analyses))
    return [
        PlannedRun(
            seed=seed, identity=digest(training, seed), evaluation_identity=digest(training, seed, testing)
        )
        for seed in seeds
    ]
