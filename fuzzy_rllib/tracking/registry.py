"""A sweep's winner in the MLflow Model Registry, and finding a checkpoint by its MLflow address."""

import hashlib
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version as installed
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import mlflow.pyfunc
import numpy as np
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec

from fuzzy_rllib.answers.winner import Winner
from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout, registry_loader
from fuzzy_rllib.tracking.credentials import hide
from fuzzy_rllib.tracking.faults import Forbidden
from fuzzy_rllib.tracking.store import Store

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredRun, StoredSweep

CHAMPION = "champion"
_CONTENT = "fuzzy.content"  # a version's tag: the digest of the run and the evaluation that it was made from
_MODELS = "models"  # among the winning run's artifacts
_ADDRESS = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[\w-]+)|/(?P<version>[0-9]+|latest))?/?")


def register(sweep: "StoredSweep", winner: Winner) -> str:
    """Make the winner the champion, as a new version only if it has none yet; return its address.

    Raises `InputError` or `ExportError` if it cannot be exported, or if another model has the sweep's name.
    """
    try:
        return sweep.experiment.backend.write(partial(_register, sweep, winner))
    except Forbidden:
        raise InputError(
            f"The model {layout.safe_name(sweep.name)!r} belongs to another account, which can"
            " `fuzzy-rllib share` the sweep with you."
        ) from None


def _register(sweep: "StoredSweep", winner: Winner) -> str:
    """Safe to repeat from any point: it looks before it creates."""
    client, name, run = sweep.store.client, layout.safe_name(sweep.name), winner.run
    made_from = [sweep.experiment_id, run.identity, run.evaluation_identity, run.weights_sha256]
    content = hashlib.sha256(repr(made_from).encode()).hexdigest()[:16]
    known = None
    with _suppress_missing():
        known = client.get_registered_model(name)
    if known and layout.FORMAT not in known.tags:
        raise InputError(
            f"The registry already has a model {name!r} that no sweep made, and it is left alone."
        )

    # Both names are free of quotes, so they are safe in a filter.
    versions = (
        client.search_model_versions(f"name = '{name}' AND tags.`{_CONTENT}` = '{content}'") if known else []
    )
    if versions:
        version = versions[0]
    else:
        source = _store_model(sweep, winner, f"{_MODELS}/{content}")
        if not known:
            description = "Winners of the fuzzy-rllib sweep of this name: raw observations in, actions out."
            client.create_registered_model(name, {layout.FORMAT: str(layout.FORMAT_VERSION)}, description)
        tags = {_CONTENT: content, layout.VARIANT: run.variant, layout.SEED: str(run.seed)}
        version = client.create_model_version(
            name, source, run.run_id, tags, description=winner.reason[:5000]
        )
    sweep.experiment.backend.guard()  # MLflow's client may have waited out an outage by itself
    client.set_registered_model_alias(name, CHAMPION, version.version)
    return f"models:/{name}@{CHAMPION}"


def open_model(store: Store, address: str) -> tuple[str, Callable[[str], bytes]]:
    """The version that a `models:/` address names, and a function that reads its bundle's files."""
    backend = store.open()
    version = backend.persist(partial(_model_version, store, address))
    if _CONTENT not in version.tags:
        raise InputError(f"{address} was not registered by a sweep.")
    root, _, content = str(version.source).rpartition(f"/{_MODELS}/")
    artifacts = backend.artifacts(root)

    def read(name: str) -> bytes:
        try:
            return artifacts.read(f"{_MODELS}/{content}/data/bundle/{name}")
        except FileNotFoundError:
            raise InputError(f"{name} of {address} is missing. Restore the store's artifacts.") from None

    return str(version.version), read


def find_run(store: Store, run_id: str) -> tuple["StoredSweep", "StoredRun"]:
    """The run with this MLflow id, which must belong to its sweep's latest plan."""
    found, name = store.open().persist(partial(_run_and_sweep_name, store, run_id))
    sweep = store.read(name)
    for variant in sweep.plan.variants:
        for planned in variant.runs:
            if planned.identity == found.data.tags.get(layout.IDENTITY):
                return sweep, sweep.run(variant.name, planned.seed)
    if found.data.tags.get(layout.KIND) == "run":
        raise InputError(
            f"Run {run_id} is superseded: the sweep {sweep.name!r} no longer has its settings. Run the "
            "sweep with them again, which trains nothing, or use its models:/ address if it once won."
        )
    raise InputError(
        f"Run {run_id} ({found.info.run_name}) has no checkpoint. Name one seed's run, or the sweep."
    )


def _run_and_sweep_name(store: Store, run_id: str) -> tuple[Run, str]:
    with _suppress_missing():
        found = store.client.get_run(run_id)
        return found, store.client.get_experiment(found.info.experiment_id).name
    raise InputError(f"There is no run or sweep {run_id} in {store}.")


def _model_version(store: Store, address: str) -> ModelVersion:
    client, parts = store.client, _ADDRESS.fullmatch(address)
    if parts is None:
        raise InputError(f"{address} should read models:/NAME@ALIAS or models:/NAME/VERSION.")
    name, number = parts["name"], parts["version"]
    try:
        if number == "latest":
            number = max(
                (each.version for each in client.get_registered_model(name).latest_versions),
                key=int,
                default="1",
            )
        if number:
            return client.get_model_version(name, number)
        return client.get_model_version_by_alias(name, parts["alias"] or CHAMPION)
    except MlflowException as error:
        known = ", ".join(model.name for model in client.search_registered_models()) or "none"
        raise InputError(
            f"Cannot find {address} in {store}: {hide(error.message).rstrip('.')}. Its models: {known}."
        ) from None


def _store_model(sweep: "StoredSweep", winner: Winner, path: str) -> str:
    """Write the model among the run's artifacts, and return its address."""
    from fuzzy_rllib.deploy.output import write_files
    from fuzzy_rllib.deploy.pulling import read_source

    source = read_source(sweep, winner)
    files = source.bundle(sources=False).files | {layout.CHECKPOINT: source.checkpoint}
    entry = sweep.experiment.entries("run")[winner.run.identity]
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*An input example was not provided")  # the signature is exact
        bundle, model = Path(scratch, "bundle"), Path(scratch, "model")
        bundle.mkdir()
        write_files(bundle, files)
        mlflow.pyfunc.save_model(
            model,
            loader_module=Path(registry_loader.__file__).stem,
            code_paths=[registry_loader.__file__],
            data_path=str(bundle),
            signature=_signature(source.manifest.spaces),
            pip_requirements=[f"{package}=={installed(package)}" for package in ("mlflow", "onnxruntime")],
        )
        written = [file for file in model.rglob("*") if file.is_file()]
        sweep.experiment.artifacts(entry).write(
            {f"{path}/{file.relative_to(model).as_posix()}": file.read_bytes() for file in written}
        )
    return f"{entry.artifact_uri}/{path}"


def _signature(task: Task) -> ModelSignature:
    discrete = isinstance(task.actions, DiscreteActions)
    action = (
        TensorSpec(np.dtype(np.int64), [-1])
        if discrete
        else TensorSpec(np.dtype(np.float32), [-1, task.out_dim])
    )
    return ModelSignature(Schema([TensorSpec(np.dtype(np.float32), [-1, task.obs_dim])]), Schema([action]))


@contextmanager
def _suppress_missing() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
