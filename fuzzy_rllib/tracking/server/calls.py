"""The calls that the team server adds to MLflow's API. MLflow's own checks decide who may make them."""

import posixpath
from base64 import b64decode, b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

from flask import request
from mlflow.exceptions import MlflowException
from mlflow.protos.service_pb2 import CreateExperiment
from mlflow.server import auth, handlers
from mlflow.store.tracking.dbmodels.models import SqlLatestMetric, SqlMetric
from mlflow.utils.uri import validate_path_is_safe
from sqlalchemy import delete

from fuzzy_rllib.tracking import layout


def add_calls() -> None:
    for name, call, check in (
        (layout.DROP_METRICS, _drop_metrics, auth.validate_can_update_run),
        (layout.READ_FILES, _read_files, auth.validate_can_read_experiment),
        (layout.WRITE_FILES, _write_files, auth.validate_can_update_experiment),
    ):
        path = f"/api/2.0/mlflow/{name}"
        auth.app.add_url_rule(path, view_func=handlers.catch_mlflow_exception(call), methods=["POST"])
        auth.BEFORE_REQUEST_VALIDATORS[path, "POST"] = check
    auth.app.before_request(handlers.catch_mlflow_exception(_refuse_other_locations))


def _refuse_other_locations() -> None:
    """MLflow would keep an experiment's files in any folder or bucket that an account names."""
    is_creation = request.method == "POST" and request.path.endswith("/mlflow/experiments/create")
    if is_creation and handlers._get_request_message(CreateExperiment()).artifact_location:
        raise MlflowException.invalid_parameter_value(
            "This server keeps all artifacts itself. Leave out `artifact_location`."
        )


def _drop_metrics() -> dict[str, Any]:
    """So that a run that is tried again keeps its id, and nothing of the earlier attempt."""
    run_id, keys = request.json["run_id"], request.json["keys"]
    store: Any = handlers._get_tracking_store()
    with store.ManagedSessionMaker(read_only=False) as session:
        for table in (SqlMetric, SqlLatestMetric):
            session.execute(delete(table).where(table.run_uuid == run_id, table.key.in_(keys)))
    return {}


def _read_files() -> dict[str, Any]:
    """Many small files for the cost of one request. A missing one is null."""
    return {"contents": [_read(_within_experiment(path)) for path in request.json["paths"]]}


def _write_files() -> dict[str, Any]:
    artifacts = handlers._get_artifact_repo_mlflow_artifacts()
    for path, content in request.json["files"].items():
        folder, name = posixpath.split(_within_experiment(path))
        artifacts.log_artifact_from_stream(BytesIO(b64decode(content)), name, folder)
    return {}


def _within_experiment(path: str) -> str:
    """The caller's rights were checked for this experiment, so no path may lead out of its folder."""
    return f"{int(request.json['experiment_id'])}/{validate_path_is_safe(path)}"


def _read(path: str) -> str | None:
    try:
        file = Path(handlers._get_artifact_repo_mlflow_artifacts().get_local_path(path))
    except MlflowException:
        return None
    return b64encode(file.read_bytes()).decode()
