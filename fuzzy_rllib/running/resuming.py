"""The command's side of snapshots: what a cohort is given, and what `run` says about it."""

import os
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from fuzzy_rllib.algorithms.snapshots import Resuming
from fuzzy_rllib.answers.wording import counted
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import Resumption
from fuzzy_rllib.running.cohorts import Cohort
from fuzzy_rllib.settings import NonNegative
from fuzzy_rllib.sweep.identity import digest

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.writing import SweepWriter

INTERVAL_VARIABLE = "FUZZY_RLLIB_SNAPSHOT_SECONDS"
_SECONDS: TypeAdapter[float] = TypeAdapter(NonNegative)


def snapshot_interval() -> float:
    text = os.environ.get(INTERVAL_VARIABLE) or "60"
    try:
        return _SECONDS.validate_python(text)
    except ValidationError:
        raise InputError(f"{INTERVAL_VARIABLE} should be a number of seconds, but is {text!r}.") from None


def resuming_for(cohort: Cohort, writer: "SweepWriter", interval: float) -> Resuming | None:
    if cohort.evaluate_only:
        return None
    variant = cohort.variant
    keys = {
        run.seed: digest(variant.lineage.digest, run.seed) if variant.lineage else run.identity
        for run in cohort.runs
    }
    stored = {run.seed: data for run in cohort.runs if (data := writer.snapshot(variant, run))}
    return Resuming(keys, interval, stored)


def announcement(cohort: Cohort, resumption: Resumption) -> str:
    runs = f"{cohort.variant.name}: {counted(len(resumption.seeds), 'run')}"
    if resumption.refusal:
        return f"{runs} starting over, since the snapshot {resumption.refusal}"
    how = "continuing an earlier run" if resumption.continued else "resuming"
    return f"{runs} {how} from step {resumption.env_steps:,} of {cohort.env_steps:,}"
