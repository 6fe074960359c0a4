"""Running a bundle. This needs NumPy and onnxruntime, and imports neither torch, Ray nor MLflow."""

import hashlib
import math
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fuzzy_rllib.deploy.manifest import Manifest, read_file, read_manifest
from fuzzy_rllib.deploy.recording import ONNX
from fuzzy_rllib.deploy.runtime import SingleRow, open_session
from fuzzy_rllib.errors import InputError

_FLOAT32 = np.dtype(np.float32)
_WORKING_BYTES = 2**23
_LARGEST = float(np.finfo(np.float32).max)


class Policy:
    """A bundle's controller. It keeps no state between calls, and threads may share it."""

    def __init__(self, manifest: Manifest, onnx: bytes) -> None:
        self.manifest = manifest
        self.onnx = onnx
        self._shape = (manifest.spaces.obs_dim,)
        # Rows at a time: the graph's working memory for one row is about the size of its constants.
        self._block = max(1, _WORKING_BYTES // len(onnx))
        self._session = open_session(onnx)
        self._single = SingleRow(self._session, manifest.spaces.obs_dim)

    def act(self, obs: ArrayLike) -> np.ndarray:
        """The action for a raw observation [obs_dim], ready for `env.step`; or one per row of [N, obs_dim].

        Raises `InputError`, which is a `ValueError`, for an observation that is misshapen or not finite.
        """
        # What an environment gives needs no conversion, and a sum is finite only if all its terms are.
        if (
            type(obs) is np.ndarray
            and obs.dtype is _FLOAT32
            and obs.shape == self._shape
            and math.isfinite(sum(obs.tolist()))
        ):
            given, run, action = self._single.parts
            given[...] = obs
            run()
            return action[0] if action.ndim == 1 else action[0].copy()
        checked = self.observations(obs)
        blocks = self.blocks(np.atleast_2d(checked))
        actions = np.concatenate([self._session.run(["action"], {"obs": block})[0] for block in blocks])
        return actions[0] if checked.ndim == 1 else actions

    def blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        """Observations [N, obs_dim] in parts, each small enough for the graph to take at once."""
        return np.array_split(rows, len(rows) // self._block + 1)

    def observations(self, obs: ArrayLike) -> np.ndarray:
        """One observation or several, checked, as float32."""
        inputs = self.manifest.spaces.inputs
        try:
            values = np.asarray(obs).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError) as error:
            raise InputError(
                f"An observation should be {len(inputs)} real numbers, not {obs!r:.80}."
            ) from error
        if values.ndim > 2 or values.shape[-1:] != self._shape:
            names = ", ".join(entry.name for entry in inputs)
            raise InputError(
                f"An observation should hold {len(inputs)} numbers ({names}), "
                f"but its shape is {list(values.shape)}."
            )
        if not np.isfinite(values).all():
            place = tuple(np.argwhere(~np.isfinite(values))[0])
            row = f" in row {place[0]}" if values.ndim == 2 else ""
            raise InputError(
                f"An observation should be finite, but {inputs[place[-1]].name} is {values[place]}{row}."
            )
        return values.clip(-_LARGEST, _LARGEST).astype(np.float32)


def load_policy(bundle: str | Path) -> Policy:
    """The controller in a folder that `pull` or `prune` wrote."""
    manifest, onnx = read_manifest(bundle), read_file(bundle, ONNX)
    if hashlib.sha256(onnx).hexdigest() != manifest.onnx_sha256:
        raise InputError(f"{Path(bundle, ONNX)} is damaged, or belongs to another bundle. Pull it again.")
    return Policy(manifest, onnx)
