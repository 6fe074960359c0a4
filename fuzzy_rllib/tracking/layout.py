"""The names under which a sweep is stored. Together they are the store's format: see docs/store.md."""

import hashlib
import re
from typing import Literal

from pydantic import BaseModel

FORMAT_VERSION = 1

# A store folder.
DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"

# Tags for people, to filter and group by.
KIND = "kind"
VARIANT = "variant"
SEED = "seed"
STATUS = "status"
REASON = "reason"
SUPERSEDED = "superseded"
WINNER = "winner"
SOFTWARE = "software"

# Tags that readers rely on.
FORMAT = "fuzzy.format"
IDENTITY = "fuzzy.identity"
TRAINING = "fuzzy.training"
EVALUATION = (
    "fuzzy.evaluation."  # + an evaluation's identity; the value is DONE or the reason for its failure
)
SHOWN = "fuzzy.shown"  # the evaluation whose scores are the run's MLflow metrics
WRITER = "fuzzy.writer"
CLAIM = "fuzzy.claim."  # + a number: a parameter of the summary run for each time that the sweep was run
RELEASED = "fuzzy.released"  # the number of the last claim that was given back
ANSWERED_BY = "fuzzy.answered_by"  # on the summary run while its report is current: the release that made it
UNSETTLED = "unsettled"  # its value while the report goes up or comes down, which a kill may cut short
DONE = "done"

# Tags that MLflow's UI understands.
NAME = "mlflow.runName"
USER = "mlflow.user"
PARENT = "mlflow.parentRunId"
DESCRIPTION = "mlflow.note.content"
COLOUR = "mlflow.runColor"
SCORES_VIEW = "mlflow.sharedViewState.scores"

# What the team server adds to MLflow's API.
TEAM_HEADER = "X-Fuzzy-RLlib"
DROP_METRICS = "fuzzy-rllib/drop-metrics"
READ_FILES = "fuzzy-rllib/read-files"
WRITE_FILES = "fuzzy-rllib/write-files"

Kind = Literal["summary", "variant", "run", "superseded", "search", "proposal"]

# Artifacts.
PLAN = "plan.json"
CHECKPOINT = "checkpoint.safetensors"
CURVE = "curve.json"
TRACEBACK = "traceback.txt"
REPORT = "report.html"
COMPARISON = "comparison.json"
TABLES = "tables"
FIGURES = "figures"

# Metric prefixes. Curves keep their own names, `train/...` and `validation/...`, against environment steps.
BY_UPDATES = "vs_updates"
TEST = "test"
CHOSEN = "checkpoint_validation"


class TrainingTag(BaseModel):
    """`records.Training` without the checkpoint. Written last: a run that has it is completely stored."""

    status: Literal["finished", "diverged"]
    reason: str | None
    env_steps: int
    updates: int
    seconds: float
    parameters: int
    rules: int | None
    weights_sha256: str
    checkpoint_sha256: str


def scores_path(evaluation_identity: str) -> str:
    return f"evaluations/{evaluation_identity}/scores.json"


def tables_path(evaluation_identity: str) -> str:
    return f"evaluations/{evaluation_identity}/tables.json"


def ui_page(experiment_id: str, path: str = "", with_scores: bool = False) -> str:
    """The address of a sweep's runs, or of a page below them, within MLflow's UI."""
    view = "&viewStateShareKey=scores" if with_scores else ""
    return f"#/experiments/{experiment_id}/runs{path}?workflowType=machine_learning{view}"


def safe_name(text: str) -> str:
    """Any text as one part of an MLflow key or a file name. Different texts stay different."""
    safe = re.sub(r"[^\w.-]|^\.|\.$", "_", text)[:48]
    return safe if safe == text != "" else f"{safe}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def key(*parts: str) -> str:
    """An MLflow metric or parameter name."""
    return "/".join(safe_name(part) for part in parts)
