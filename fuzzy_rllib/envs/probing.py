"""What only running an environment shows: the ranges of unbounded inputs, and whether seeds repeat."""

from contextlib import closing

import numpy as np

from fuzzy_rllib.cohort.streams import derived_seeds, stream
from fuzzy_rllib.envs.making import make_batch
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import DiscreteActions, Task

COPIES, STEPS = 4, 500
EARLY_STEPS = 10


def random_play(task: Task, env: EnvSettings) -> tuple[np.ndarray, np.ndarray]:
    """Observations [samples, obs_dim] under random actions, and each one's step in its episode [samples]."""
    rng, actions = stream(0, "probe actions"), task.actions
    if isinstance(actions, DiscreteActions):
        drawn = actions.start + rng.integers(actions.count, size=(STEPS, COPIES))
    else:
        drawn = rng.uniform(actions.low, actions.high, (STEPS, COPIES, task.out_dim)).astype(np.float32)
    with closing(make_batch(env, COPIES)) as batch, np.errstate(all="ignore"):
        seen = [batch.reset(np.arange(COPIES), derived_seeds(0, "probe", COPIES))]
        age = np.zeros(COPIES, int)
        ages = [age]
        for chosen in drawn:
            step = batch.step(chosen, np.ones(COPIES, bool))
            ended = step.terminated | step.truncated
            seen.append(step.obs)
            ages.append(age + 1)
            age = np.where(ended, 0, age + 1)
            if ended.any():
                seen.append(batch.reset(np.flatnonzero(ended)))
                ages.append(age[ended])
            for error in batch.errors.values():
                raise error
    return np.concatenate(seen), np.concatenate(ages)


def working_range(values: np.ndarray, ages: np.ndarray) -> tuple[float, float]:
    """A range around one input's values: centred on zero if they take both signs, and never empty."""
    finite = np.isfinite(values)
    values, ages = values[finite].astype(float), ages[finite]
    if _runs_away(values, ages):
        values = values[ages <= min(EARLY_STEPS, ages.max() / 4)]
    low, high = (values.min().item(), values.max().item()) if len(values) else (0.0, 0.0)
    if low < 0 < high:
        reach = float(f"{max(-low, high):.3g}")
        return -reach, reach
    margin = 0.0 if low < high else max(1.0, abs(low))
    return low - margin, high + margin


def _runs_away(values: np.ndarray, ages: np.ndarray) -> bool:
    """An unstable plant left to itself goes where no controller will, so only its first steps count.

    Doubling the time multiplies a drift by 2, and even a triple integrator's reach by only 8. A single late
    jump does not count, since the doubling before it shows no growth.
    """
    if not (ages == 0).any():
        return False
    quarter, half, whole = (np.ptp(values[ages <= share * ages.max()]) for share in (0.25, 0.5, 1))
    return bool(whole > 10 * half and half > 2 * quarter)


def seeding_warning(env: EnvSettings) -> str | None:
    """A warning if two resets with one seed differ. An environment that raises is left to fail its runs."""
    try:
        with closing(make_batch(env, 1)) as batch:
            first, second = (batch.reset(np.arange(1), [0]) for _ in range(2))
    except Exception:
        return None
    if batch.errors or np.array_equal(first, second, equal_nan=True):
        return None
    return (
        f"Two resets of {env.id!r} with one seed gave different observations, so runs will not repeat and "
        "variants will not meet the same scenarios. Call super().reset(seed=seed) and draw from "
        "self.np_random."
    )
