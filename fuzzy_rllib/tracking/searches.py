"""A search in MLflow: one run per proposal, nested under a run for the search."""

from fuzzy_rllib.search.records import Search, SearchTrial
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.arranging import folder_run, parameters_of
from fuzzy_rllib.tracking.credentials import hide
from fuzzy_rllib.tracking.experiment import Experiment
from fuzzy_rllib.tracking.files import read_files

_TRIAL = "trial.json"
_STATES = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


def log_trial(experiment: Experiment, variant: str, search: Search, trial: SearchTrial) -> None:
    if trial.reason:
        trial = trial.model_copy(update={"reason": hide(trial.reason)})
    identity = f"{search.identity}/{trial.number}"
    if earlier := experiment.entries("proposal").get(identity):
        experiment.remove(earlier)
    parent = folder_run(experiment, "search", search.identity, {layout.NAME: f"search for {variant}"})
    tags = {layout.NAME: f"trial {trial.number} of {variant}", layout.PARENT: parent.run_id}
    entry = experiment.add("proposal", identity, tags, parameters_of(trial.values))
    experiment.artifacts(entry).write({_TRIAL: trial.model_dump_json(indent=1).encode()})
    totals = {
        layout.key("tuning", search.metric): trial.score,
        "rules": trial.rules,
        "seconds": trial.seconds,
    }
    metrics = [(key, value, 0) for key, value in totals.items() if value is not None]
    metrics += [
        (layout.key("rungs", search.metric), score, rung) for rung, score in enumerate(trial.rung_scores)
    ]
    tags = {layout.STATUS: trial.status} | ({layout.REASON: trial.reason} if trial.reason else {})
    experiment.log(entry, metrics=metrics, state=_STATES[trial.status])
    experiment.log(entry, tags=tags)


def read_trials(experiment: Experiment, search: Search) -> list[SearchTrial]:
    """The completely stored trials among the first `search.trials`, in order."""
    entries = (
        experiment.entries("proposal").get(f"{search.identity}/{number}") for number in range(search.trials)
    )
    stored = [(entry, _TRIAL) for entry in entries if entry and layout.STATUS in entry.tags]
    return read_files(experiment, stored, SearchTrial.model_validate_json)
