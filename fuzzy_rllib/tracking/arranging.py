"""How a sweep looks in MLflow's UI: each seed's run is named, tagged and nested under its variant."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from fuzzy_rllib.records import Plan, PlannedRun, Variant
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.backend import Entry
from fuzzy_rllib.tracking.experiment import Experiment

Owners = dict[str, tuple[Variant, PlannedRun]]
"""For each identity, the first variant that uses it, whose name and scores the MLflow run shows."""


def owners_in(plan: Plan) -> Owners:
    return {run.identity: (variant, run) for variant in reversed(plan.variants) for run in variant.runs}


class Arrangement:
    """The place of every run under one plan."""

    def __init__(self, experiment: Experiment, plan: Plan) -> None:
        self._experiment = experiment
        self.owners = owners_in(plan)
        self._group_identities = {variant.name: _group_identity(variant) for variant in plan.variants}

    def apply(self) -> None:
        """Relabel what an earlier plan left. A group holds nothing of its own, so an outdated one goes."""
        experiment, current = self._experiment, set(self._group_identities.values())
        for identity, entry in list(experiment.entries("run").items()):
            experiment.log(entry, tags=self.labels(identity))
        for identity, entry in list(experiment.entries("variant").items()):
            if identity not in current:
                experiment.remove(entry)

    def labels(self, identity: str) -> dict[str, str]:
        if identity not in self.owners:
            shelf = folder_run(self._experiment, "superseded", "superseded", {layout.NAME: "superseded runs"})
            return {layout.SUPERSEDED: "true", layout.PARENT: shelf.run_id}
        variant, planned = self.owners[identity]
        return {
            layout.NAME: f"seed {planned.seed} of {variant.name}",  # the UI cuts off the end of a long name
            layout.VARIANT: variant.name,
            layout.SEED: str(planned.seed),
            layout.SUPERSEDED: "false",
            layout.PARENT: self.group(variant).run_id,
        }

    def group(self, variant: Variant) -> Entry:
        """The run that a variant's seeds are nested under."""
        tags = {layout.NAME: variant.name, layout.VARIANT: variant.name}
        identity = self._group_identities[variant.name]
        return folder_run(self._experiment, "variant", identity, tags, variant.settings)


def withdraw_answer(experiment: Experiment) -> None:
    """Take down the report, the verdict and the winner's mark, which new runs or a new plan make stale."""
    summary = experiment.summary
    if layout.ANSWERED_BY not in summary.tags:
        return
    experiment.log(summary, tags={layout.ANSWERED_BY: layout.UNSETTLED, layout.DESCRIPTION: None})
    experiment.tag(layout.DESCRIPTION, "No verdict yet: the sweep is running, or was interrupted.")
    for path in (layout.REPORT, layout.COMPARISON, layout.TABLES, layout.FIGURES):
        experiment.artifacts(summary).delete(path)
    for entry in (*experiment.entries("run").values(), *experiment.entries("variant").values()):
        experiment.log(entry, tags={layout.WINNER: None})
    experiment.log(summary, tags={layout.ANSWERED_BY: None})


def folder_run(
    experiment: Experiment,
    kind: layout.Kind,
    identity: str,
    tags: Mapping[str, str],
    settings: Mapping[str, Any] = {},
) -> Entry:
    """A run that only holds others, made when it is first needed."""
    entry = experiment.entries(kind).get(identity)
    if entry is None or entry.state != "FINISHED":
        entry = experiment.add(kind, identity, tags, parameters_of(settings))
        experiment.log(entry, state="FINISHED")
    return entry


def parameters_of(settings: Mapping[str, Any]) -> dict[str, str]:
    """Settings under their dotted names. MLflow's parameters cannot change, so `evaluation` is left out."""
    return dict(_flatten({name: section for name, section in settings.items() if name != "evaluation"}, ""))


def _flatten(settings: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        key = prefix + layout.safe_name(name)
        if isinstance(value, Mapping) and len(key) < 150:  # MLflow's keys end at 250 characters
            yield from _flatten(value, f"{key}.")
        else:
            yield key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _group_identity(variant: Variant) -> str:
    """Changes whenever the group's name, parameters or means would."""
    runs = [(run.identity, run.evaluation_identity) for run in variant.runs]
    return hashlib.sha256(json.dumps([variant.name, runs]).encode()).hexdigest()[:16]
