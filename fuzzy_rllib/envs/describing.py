"""What a policy needs to know of an environment: its inputs, actions and metrics."""

from collections import Counter
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from pydantic import BaseModel, JsonValue, ValidationError, field_validator

from fuzzy_rllib.envs.classic_tasks import CLASSIC_TASKS
from fuzzy_rllib.envs.making import make_env
from fuzzy_rllib.envs.probing import random_play, working_range
from fuzzy_rllib.envs.settings import EnvSettings, InputSettings
from fuzzy_rllib.envs.task import ContinuousActions, DiscreteActions, Input, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import Direction

HUGE = 1e6
"""Environments write "no bound" as infinity, the largest float32 or 1e6 and the like."""

_EXTRAS = {
    "box2d": "Box2D pygame",
    "mujoco": "mujoco imageio",
}


class _Metadata(BaseModel):
    """The keys of an environment's `metadata` that are read here."""

    inputs: list[InputSettings] = []
    action_values: list[float] | None = None
    action_unit: str = ""
    metrics: dict[str, Direction] = {}
    links: list[list[int]] = []
    lqr: dict[str, JsonValue] = {}

    @field_validator("metrics")
    @classmethod
    def _leave_built_in_names(cls, metrics: dict[str, Direction]) -> dict[str, Direction]:
        if metrics.keys() & {"return", "length"}:
            raise ValueError("`return` and `length` are measured for every environment; choose another name")
        return metrics


def describe(env: EnvSettings) -> Task:
    """Build the environment once, without resetting or stepping it. The file's `inputs` win over its own."""
    built = _build(env)
    try:
        metadata = _metadata(env, built)
        return Task(
            inputs=_inputs(env, getattr(built, "observation_space", None), metadata),
            actions=_actions(env, getattr(built, "action_space", None), metadata),
            metrics={"return": "max", "length": "max"} | metadata.metrics,
            links=metadata.links,
            lqr=metadata.lqr,
        )
    finally:
        with suppress(Exception):  # `close` often releases what only `reset` acquires
            built.close()


def measure_ranges(task: Task, env: EnvSettings) -> Task:
    """Give each unbounded input the range that it takes under random actions, the same for every seed."""
    if all(entry.range for entry in task.inputs):
        return task
    obs, ages = random_play(task, env)
    inputs = [
        entry if entry.range else entry.model_copy(update={"range": working_range(values, ages)})
        for entry, values in zip(task.inputs, obs.T, strict=True)
    ]
    return task.model_copy(update={"inputs": inputs})


def _build(env: EnvSettings) -> gymnasium.Env:
    try:
        return make_env(env)
    except InputError:
        raise
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        # Gymnasium's own advice for Box2D leads to a source build, though a wheel exists.
        advice = (
            f'run `pip install {packages}`, or in a clone `pip install ".[{extra}]"`.'
            for extra, packages in _EXTRAS.items()
            if extra in str(error).lower()
        )
        cause = next(advice, str(error))
        raise InputError(f"Environment {env.id!r} needs a module that is missing: {cause}") from error
    except SystemExit as error:
        raise InputError(
            f"Environment {env.id!r} called sys.exit({error.code!r}) while it was imported or built; "
            "put script code under `if __name__ == '__main__':`."
        ) from error
    except Exception as error:
        given = f" with {env.kwargs}" if env.kwargs else ""
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise InputError(
            f"Cannot build environment {env.id!r}{given}: {type(error).__name__}: {cause}"
        ) from error


def _metadata(env: EnvSettings, built: gymnasium.Env) -> _Metadata:
    stock = type(built.unwrapped).__module__.startswith("gymnasium.")
    known = CLASSIC_TASKS.get(env.id.rpartition("-v")[0], {}) if stock else {}
    try:
        return _Metadata.model_validate(known | built.metadata)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{key!r}]" for key in first["loc"])
        raise InputError(f"Environment {env.id!r}, metadata{place}: {first['msg']}") from error


def _inputs(env: EnvSettings, space: Any, metadata: _Metadata) -> list[Input]:
    if not _is_vector(space):
        raise InputError(
            f"Environment {env.id!r} observes {space}; policies need a vector (a one-dimensional Box). "
            "Register it inside gymnasium.wrappers.FlattenObservation."
        )
    fields: list[dict[str, Any]] = [
        {"name": f"x{index}", "range": _bounds(low, high)}
        for index, (low, high) in enumerate(zip(space.low, space.high, strict=True))
    ]
    for source, stated in (('metadata["inputs"]', metadata.inputs), ("env.inputs", env.inputs)):
        if stated and len(stated) != len(fields):
            raise InputError(f"{source} lists {len(stated)} inputs, but {env.id!r} observes {len(fields)}.")
        for entry, settings in zip(fields, stated, strict=False):
            entry |= settings.model_dump(exclude_none=True)
    name, count = Counter(entry["name"] for entry in fields).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} inputs of {env.id!r} are named {name!r}; give each its own name.")
    return [Input(**entry) for entry in fields]


def _actions(env: EnvSettings, space: Any, metadata: _Metadata) -> DiscreteActions | ContinuousActions:
    values, unit = metadata.action_values, metadata.action_unit
    if isinstance(space, Discrete):
        if values is not None and len(values) != space.n:
            raise InputError(
                f'metadata["action_values"] lists {len(values)}, but {env.id!r} acts in {space}.'
            )
        return DiscreteActions(count=int(space.n), start=int(space.start), values=values, unit=unit)
    if not (_is_vector(space) and np.issubdtype(space.dtype, np.floating)):
        raise InputError(
            f"Environment {env.id!r} acts in {space}; policies need Discrete or a vector of floats."
        )
    if not (np.abs([space.low, space.high]) < HUGE).all():
        raise InputError(
            f"Environment {env.id!r} acts in {space}; actions need finite bounds, below {HUGE:g}."
        )
    low, high = _rounded_towards(space.low, space.high), _rounded_towards(space.high, space.low)
    return ContinuousActions(low=low, high=high, unit=unit)


def _is_vector(space: Any) -> bool:
    return isinstance(space, Box) and len(space.shape) == 1 and space.shape[0] > 0


def _bounds(low: np.generic, high: np.generic) -> tuple[float, float] | None:
    bounds = float(str(low)), float(str(high))  # a float32 0.07 reads 0.07, not 0.07000000029802322
    return bounds if -HUGE < bounds[0] < bounds[1] < HUGE else None


def _rounded_towards(bounds: np.ndarray, opposite: np.ndarray) -> list[float]:
    """Actions are float32, and the float32 nearest to a float64 bound may lie outside it."""
    rounded = bounds.astype(np.float32)
    outside = (rounded - bounds) * (opposite - bounds) < 0
    return np.where(outside, np.nextafter(rounded, opposite.astype(np.float32)), rounded).tolist()
