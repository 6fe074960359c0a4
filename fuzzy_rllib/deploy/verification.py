"""Running each exported format on recorded states, before it is written."""

import ctypes
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fuzzy_rllib.deploy.loading import Policy
from fuzzy_rllib.deploy.recording import TOLERANCE, ExportError, Recording
from fuzzy_rllib.envs.task import DiscreteActions, Task

Act = Callable[[np.ndarray], np.ndarray]
"""From float32 observations [N, obs_dim] to their actions."""


def verify(policy: Policy, files: Mapping[str, str], recording: Recording) -> dict[str, str]:
    """Raise `ExportError` unless every format that can run here agrees; say of each what was found."""
    task = policy.manifest.spaces
    found = {"policy.onnx": _compare("policy.onnx", policy.act, recording, task)}
    if "policy.c" in files:
        act = compiled(files, task)
        found["policy.c"] = _compare("policy.c", act, recording, task) if act else "not run: no C compiler"
    return found


def compiled(files: Mapping[str, str], task: Task) -> Act | None:
    """The generated C, built with `$CC` or `cc` and loaded; None if there is no such compiler."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if shutil.which(compiler[0]) is None:
        return None
    with TemporaryDirectory() as folder:
        for name in ("policy.c", "policy.h"):
            Path(folder, name).write_text(files[name], encoding="utf-8")
        command = [*compiler, "-std=c99", "-O2", "-shared", "-fPIC", "policy.c", "-o", "policy.so", "-lm"]
        built = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if built.returncode:
            raise ExportError(
                f"{compiler[0]} cannot build policy.c, so nothing was written. Set CC to a compiler for this "
                f"machine, or to `none` to skip the check.\n{built.stderr[:1000]}"
            )
        policy_act = ctypes.CDLL(str(Path(folder, "policy.so"))).policy_act
    policy_act.argtypes = [np.ctypeslib.ndpointer(np.float32, flags="C")] * 2
    discrete = task.actions if isinstance(task.actions, DiscreteActions) else None

    def act(obs: np.ndarray) -> np.ndarray:
        actions = np.full((len(obs), 1 if discrete else task.out_dim), np.nan, np.float32)
        for state, action in zip(obs, actions, strict=True):
            policy_act(state, action)
        return actions + discrete.start if discrete else actions

    return act


def _compare(name: str, act: Act, recording: Recording, task: Task) -> str:
    states, expected = np.array(recording.states, np.float32), np.array(recording.actions)
    actions = act(states).reshape(expected.shape)
    spaces = task.actions
    allowed = 0.0 if isinstance(spaces, DiscreteActions) else TOLERANCE * np.subtract(spaces.high, spaces.low)
    agrees = (np.abs(actions - expected) <= allowed).all(axis=1)
    excused = np.isin(np.arange(len(states)), recording.near_ties) & np.isfinite(actions).all(axis=1)
    if len(wrong := np.flatnonzero(~agrees & ~excused)):
        first = wrong[0]
        raise ExportError(
            f"{name} disagrees with the checkpoint on {len(wrong)} of {len(states)} states, so nothing was "
            f"written. For {states[first].tolist()} it gives {actions[first].tolist()}, "
            f"not {expected[first].tolist()}."
        )
    ties = f", and differs at {(~agrees).sum()} near ties" if not agrees.all() else ""
    return f"agrees on {agrees.sum()} states{ties}"
