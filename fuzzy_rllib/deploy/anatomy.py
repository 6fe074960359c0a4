"""A bundle's policy as a whole: its control surface, what each rule is worth, and where no rule reaches."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from fuzzy_rllib.deploy.decisions import Probe
from fuzzy_rllib.deploy.inference import Inference, memberships
from fuzzy_rllib.deploy.manifest import Manifest
from fuzzy_rllib.deploy.plant import Plant
from fuzzy_rllib.deploy.shapley import shapley
from fuzzy_rllib.deploy.wording import action_names

DEAD = 0.01
"""A rule is dead if it never fires with this share of the strongest rule's strength."""
COVERED = 0.1
"""A rule covers a point if all its memberships there reach this."""
TRIAL_BUDGET = 2**19
"""Rules tried x rules. Every rule of up to 724 is tried; of more, the most used that this allows."""
_GRID, _SAMPLES, _EXAMPLES = 65, 4096, 3


@dataclass(frozen=True)
class RuleWorth:
    number: int
    mean_firing: float
    dead: bool
    loss: float | None
    """How much worse the metric is without this rule. None if untried, or if it is its group's only rule."""


@dataclass(frozen=True)
class Gap:
    """Values of one input that none of its sets covers."""

    input: str
    low: float
    high: float


@dataclass(frozen=True)
class Uncovered:
    share_of_range: float
    """Of the box that training covered."""
    share_of_visited: float
    """Of the recorded validation states."""
    gaps: list[Gap]
    examples: list[list[float]]
    """The observations in that box which the rules fit worst."""


@dataclass(frozen=True)
class Surface:
    """One entry of the action over the two inputs that matter most to it, with the others held."""

    action: str
    inputs: list[int]
    held: list[float]
    """An observation; the medians of the recorded states."""
    x: list[float]
    y: list[float]
    """A single 0 for a policy with one input."""
    values: list[list[float]]  # [y, x]
    covered: list[list[bool]] | None


def box(manifest: Manifest, visited: np.ndarray) -> np.ndarray:
    """The lowest and the highest value of each input that training covered, [2, obs_dim]."""
    if manifest.covered:
        return np.array([manifest.covered.low, manifest.covered.high])
    return np.array([visited.min(axis=0), visited.max(axis=0)], np.float64)


def surfaces(probe: Probe, inputs: list[int] | None) -> list[Surface]:
    manifest, found = probe.policy.manifest, []
    (low, high), held = box(manifest, probe.visited), np.median(probe.visited, axis=0)

    def actions(obs: np.ndarray) -> np.ndarray:
        return probe.policy.act(obs).reshape(len(obs), -1).astype(np.float64)

    influence = np.abs(shapley(actions, probe.background, probe.background[:16]).values).mean(axis=0)
    for entry, name in enumerate(action_names(manifest.spaces.actions)):
        shown = inputs or sorted(np.argsort(-influence[:, entry], kind="stable")[:2].tolist())
        x, y, *_ = [*(np.linspace(low[index], high[index], _GRID) for index in shown), np.zeros(1)]
        obs = np.tile(held, (len(x) * len(y), 1))
        obs[:, shown] = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)[:, : len(shown)]
        values = actions(obs)[:, entry].reshape(len(y), len(x))
        covered = (
            (probe.rules.coverage(obs) >= COVERED).reshape(values.shape).tolist() if probe.rules else None
        )
        found.append(Surface(name, shown, held.tolist(), x.tolist(), y.tolist(), values.tolist(), covered))
    return found


def uncovered(rules: Inference, manifest: Manifest, visited: np.ndarray) -> Uncovered:
    system, (low, high) = rules.system, box(manifest, visited)
    samples = np.random.default_rng(0).uniform(low, high, (_SAMPLES, system.obs_dim))
    coverage = rules.coverage(samples)
    worst = coverage.argsort(kind="stable")[: min(_EXAMPLES, (coverage < COVERED).sum())]
    gaps = []
    groups = [group for group in system.groups if len(group.rules) > 1 and not system.network]
    for variable in [each for group in groups for each in group.measured()]:
        values = np.linspace(low[variable.source], high[variable.source], 1001)
        best = memberships(system, variable, values.clip(*variable.limits or (None, None))).max(axis=1)
        for is_gap, run in groupby(
            zip(values.tolist(), best < COVERED, strict=True), key=lambda pair: pair[1]
        ):
            if is_gap:
                inside = [value for value, _ in run]
                gaps.append(Gap(variable.name, inside[0], inside[-1]))
    visited_share = (rules.coverage(visited) < COVERED).mean()
    return Uncovered(float((coverage < COVERED).mean()), float(visited_share), gaps, samples[worst].tolist())


def rule_worths(rules: Inference, states: np.ndarray, losses: dict[int, float]) -> list[RuleWorth]:
    usage = rules.usage(states)
    return [
        RuleWorth(number, firing, peak < DEAD, losses.get(number))
        for number, firing, peak in zip(
            rules.system.numbers, usage.mean.tolist(), usage.peak.tolist(), strict=True
        )
    ]


def losses_without(
    rules: Inference, plant: Plant, reset_seeds: list[int], metric: str, states: np.ndarray
) -> tuple[float, dict[int, float]]:
    """The metric with all rules, and by rule number how much worse it is without that one."""
    system = rules.system
    alone = {group.rules[0].number for group in system.groups if len(group.rules) == 1}
    numbers = np.array(system.numbers)
    by_use = numbers[np.argsort(-rules.usage(states).mean, kind="stable")].tolist()
    tried = [number for number in by_use if number not in alone][: TRIAL_BUDGET // len(numbers)]
    kept = numbers != np.array([0, *tried])[:, None]  # no rule has the number 0
    full, *without = (each.means()[metric] for each in plant.play_subsets(rules, kept, reset_seeds))
    sign = 1 if plant.task.metrics[metric] == "max" else -1
    return full, {number: sign * (full - score) + 0.0 for number, score in zip(tried, without, strict=True)}
