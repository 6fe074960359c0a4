"""A run's files, as bytes: read and written in place in a store folder, or through MLflow on a server."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from fuzzy_rllib.tracking import layout


class FolderArtifacts:
    def __init__(self, store_folder: Path, artifact_uri: str) -> None:
        # MLflow's address is absolute. Only its end is trusted, so that a moved store reads its own files.
        self._root = store_folder.joinpath(layout.ARTIFACTS, *artifact_uri.split("/")[-3:])

    def read(self, path: str) -> bytes:
        return (self._root / path).read_bytes()

    def write(self, files: Mapping[str, bytes]) -> None:
        for path, content in files.items():
            target = self._root / path
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f".{target.name}.new")
            draft.write_bytes(content)
            draft.replace(target)  # a reader never meets half a file

    def delete(self, path: str) -> None:
        target = self._root / path
        if target.is_dir():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)


class ServerArtifacts:
    def __init__(self, tracking_uri: str, artifact_uri: str) -> None:
        self._repository = get_artifact_repository(artifact_uri, tracking_uri=tracking_uri)

    def read(self, path: str) -> bytes:
        with TemporaryDirectory() as folder:
            try:
                return Path(self._repository.download_artifacts(path, folder)).read_bytes()
            except MlflowException as error:
                if self._holds(path):
                    raise
                raise FileNotFoundError(path) from error

    def write(self, files: Mapping[str, bytes]) -> None:
        with TemporaryDirectory() as folder:
            for path, content in files.items():
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, path).write_bytes(content)
            self._repository.log_artifacts(folder)

    def delete(self, path: str) -> None:
        if self._holds(path):
            self._repository.delete_artifacts(path)

    def copy_to(self, other: "ServerArtifacts") -> None:
        if self._repository.list_artifacts():
            with TemporaryDirectory() as folder:
                other._repository.log_artifacts(self._repository.download_artifacts("", folder))

    def _holds(self, path: str) -> bool:
        return any(entry.path == path for entry in self._repository.list_artifacts(path.rpartition("/")[0]))


Artifacts = FolderArtifacts | ServerArtifacts
