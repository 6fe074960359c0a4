"""`prune`: a smaller bundle, with rules chosen on validation episodes and scored on test episodes.

Each round drops the least used rules, and plays the loop again. If that costs score, it drops fewer; down to
one, it tries the loop without each of the least used in turn, and drops the one that is missed least.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from fuzzy_rllib.analysis.playing import Episodes
from fuzzy_rllib.cohort.streams import validation_scenarios
from fuzzy_rllib.deploy.bundle import assemble
from fuzzy_rllib.deploy.inference import Inference
from fuzzy_rllib.deploy.loading import Policy
from fuzzy_rllib.deploy.manifest import Manifest, read_manifest, read_recording
from fuzzy_rllib.deploy.onnx_graph import rules_onnx
from fuzzy_rllib.deploy.output import check_folder, replacing, write_files
from fuzzy_rllib.deploy.plant import Plant, episode_count, mean, own_plants
from fuzzy_rllib.deploy.recording import Recording, near_ties
from fuzzy_rllib.deploy.refitting import refitted
from fuzzy_rllib.deploy.rule_system import RuleSystem
from fuzzy_rllib.errors import InputError

EPISODES = 32
"""At least this many validation episodes by default: choosing among many subsets overfits a few."""
NEGLIGIBLE = 0.01
"""A round that loses more than this share of the score is tried again with more care."""
FINEST_STRIDE = 24
"""A round drops at least one rule in so many, which bounds the number of rounds."""
CANDIDATES = 16
PATIENCE = 3
"""Rounds in a row over the allowed loss before giving up: the score does not fall steadily."""


@dataclass(frozen=True)
class _Step:
    system: RuleSystem
    scores: np.ndarray  # [conditions]; NaN if not finite
    states: np.ndarray  # that it met


class _Judge:
    """Plays rule bases on the validation episodes of every condition."""

    def __init__(
        self, plants: list[Plant], metric: str, episodes: int, original: RuleSystem, refit: bool
    ) -> None:
        self._plants, self._metric, self._reset_seeds = plants, metric, validation_scenarios(episodes)
        self._sign = 1 if plants[0].task.metrics[metric] == "max" else -1
        self._refit_to = Inference(original) if refit else None
        self.full = self.step(original)

    def step(self, system: RuleSystem) -> _Step:
        act = Inference(system).actions
        played = [plant.play(act, self._reset_seeds, trajectories=True) for plant in self._plants]
        states = np.concatenate([obs for episodes in played for obs in episodes.obs])
        return _Step(system, self._scores(played), np.random.default_rng(0).permutation(states)[:4096])

    def without(self, step: _Step, places: list[int]) -> _Step:
        """With refitting, the better of the remaining rules as they are and fitted anew."""
        smaller = self.step(step.system.keeping(np.delete(step.system.numbers, places).tolist()))
        if self._refit_to is None or self.relative_loss(step, smaller.scores) <= 0:
            return smaller
        states = np.vstack([self.full.states, smaller.states])  # also where its own errors lead it
        fitted = self.step(refitted(smaller.system, self._refit_to, states))
        return min(smaller, fitted, key=lambda each: float(self.relative_loss(step, each.scores)))

    def within(self, step: _Step, allowed: np.ndarray) -> bool:
        return bool((self._losses(self.full, step.scores) <= allowed).all())

    def relative_loss(self, before: _Step, scores: np.ndarray) -> np.ndarray:
        """In the condition that loses most, as a share of its score; for scores [..., conditions]."""
        return (self._losses(before, scores) / np.fmax(np.abs(before.scores), 1e-12)).max(axis=-1)

    def least_missed(self, step: _Step, places: list[int]) -> int:
        rules = Inference(step.system)
        kept = np.arange(len(step.system.numbers)) != np.array(places)[:, None]
        scores = [self._scores(plant.play_subsets(rules, kept, self._reset_seeds)) for plant in self._plants]
        return places[int(self.relative_loss(step, np.transpose(scores)).argmin())]

    def _losses(self, before: _Step, scores: np.ndarray) -> np.ndarray:
        losses = self._sign * (before.scores - scores)
        return np.where(np.isnan(losses), np.inf, losses)

    def _scores(self, played: list[Episodes]) -> np.ndarray:
        return np.array([episodes.means()[self._metric] for episodes in played])


def prune(
    bundle: str | Path,
    out: str | Path,
    *,
    rules: int | None = None,
    max_loss: float | str | None = None,
    metric: str | None = None,
    condition: str | None = None,
    episodes: int | None = None,
    refit: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a bundle with fewer rules to the folder `out`.

    Args:
        rules: Keep this many.
        max_loss: Or keep as few as lose at most this much validation score in each condition: a number in
            the metric's unit, or a share of the score such as "5%".
        metric: The score; by default the one that the sweep chooses by.
        condition: Judge on this condition alone; by default on all.
        episodes: Validation episodes for each judgement.
        refit: Fit the remaining consequents to the original's outputs, where that scores better. Without
            it, the rules that stay are not changed.

    Returns:
        What `prune --json` prints.
    """
    out, manifest = Path(out).expanduser(), read_manifest(bundle)
    system, metric = _prunable(manifest, rules, max_loss), manifest.metric(metric)
    share, amount = _allowance(max_loss)
    if refit and system.nearest:
        raise InputError("--refit needs rules that are all blended, and DENFIS uses only the nearest.")
    if out.resolve() == Path(bundle).expanduser().resolve():
        raise InputError("--out should be another folder than the bundle, which stays as it is.")
    check_folder(out, overwrite)
    recording = read_recording(bundle)
    judged = list(manifest.conditions) if condition is None else [manifest.condition(condition)[0]]
    count = episode_count(episodes, max(EPISODES, len(manifest.condition(None)[1].validation.reset_seeds)))

    with own_plants(manifest.environment.id):
        plants = {name: Plant(manifest, each.keywords) for name, each in manifest.conditions.items()}
        judge = _Judge([plants[name] for name in judged], metric, count, system, refit)
        full = judge.full
        if not np.isfinite(full.scores).all():
            raise InputError(f"The bundle's validation {metric} is not finite, so no loss can be measured.")
        allowed = amount + share * np.abs(full.scores)
        path = [full, *_shrink(judge, rules or len(system.groups), allowed)]
        chosen = next(step for step in reversed(path) if judge.within(step, allowed))
        pruned = _rescored(manifest, chosen.system, plants)

    made = assemble(pruned, _record(chosen.system, recording))
    with replacing(out) as folder:
        write_files(folder, made.files)
    return made.summary(out) | {
        "metric": metric,
        "kept": chosen.system.numbers,
        "rules_before": len(system.numbers),
        "test_before": {name: each.test.scores for name, each in manifest.conditions.items()},
        "validation_episodes": count,
        "path": [
            {
                "rules": len(step.system.numbers),
                "validation": dict(zip(judged, step.scores.tolist(), strict=True)),
            }
            for step in path
        ],
    }


def _prunable(manifest: Manifest, rules: int | None, max_loss: float | str | None) -> RuleSystem:
    system = manifest.rules
    if system is None:
        raise InputError(f"The policy {manifest.provenance.policy['name']} has no rules to prune.")
    if (rules is None) == (max_loss is None):
        raise InputError("Give either --rules, such as 8, or --max-loss, such as 5%.")
    fewest, most = len(system.groups), len(system.numbers)
    if rules is not None and not fewest <= rules <= most:
        each = " (one for each group of rules)" if fewest > 1 else ""
        raise InputError(f"--rules should be from {fewest}{each} to {most}, but is {rules}.")
    return system


def _allowance(max_loss: float | str | None) -> tuple[float, float]:
    """The allowed loss, as a share of the score and as an amount."""
    if max_loss is None:
        return 0, math.inf
    parts = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)\s*", str(max_loss))
    if parts is None:
        raise InputError(f"--max-loss should be 0 or more, such as 2.5 or 5%, but is {max_loss!r}.")
    return (float(parts[1]) / 100, 0) if parts[2] else (0, float(parts[1]))


def _shrink(judge: _Judge, fewest: int, allowed: np.ndarray) -> Iterator[_Step]:
    """Ever smaller rule bases, down to `fewest` rules or until the loss stays over what is allowed."""
    step, stride, misses = judge.full, len(judge.full.system.numbers), 0
    while (count := len(step.system.numbers)) > fewest and misses < PATIENCE:
        spare = _least_used(step)
        stride = min(max(1, min(stride, count // 4)), count - fewest, len(spare))
        smaller = judge.without(step, spare[:stride])
        if judge.relative_loss(step, smaller.scores) > NEGLIGIBLE or not judge.within(smaller, allowed):
            if stride > max(1, count // FINEST_STRIDE):
                stride //= 2
                continue
            if stride == 1:
                smaller = judge.without(step, [judge.least_missed(step, spare[:CANDIDATES])])
        else:
            stride *= 2
        step, misses = smaller, 0 if judge.within(smaller, allowed) else misses + 1
        yield step


def _least_used(step: _Step) -> list[int]:
    """The places of the rules that may go, least used first. Each group keeps its most used."""
    usage = Inference(step.system).usage(step.states).mean
    ends = np.cumsum([len(group.rules) for group in step.system.groups]).tolist()
    leaders = {start + usage[start:end].argmax() for start, end in pairwise([0, *ends])}
    return [place for place in usage.argsort(kind="stable").tolist() if place not in leaders]


def _rescored(manifest: Manifest, system: RuleSystem, plants: dict[str, Plant]) -> Manifest:
    """The manifest of the smaller rule base, scored through the graph that its bundle will hold."""
    assert manifest.rules
    pruned = manifest.model_copy(update={"rules": None}).model_copy(deep=True)
    pruned.rules = system
    if len(system.numbers) < len(manifest.rules.numbers):
        pruned.provenance.pruned_from = manifest.provenance.pruned_from or len(manifest.rules.numbers)
    before = {rule.number: rule.consequent for group in manifest.rules.groups for rule in group.rules}
    pruned.provenance.refitted |= any(
        rule.consequent != before[rule.number] for group in system.groups for rule in group.rules
    )
    act = Policy(pruned, rules_onnx(system)).act
    for name, condition in pruned.conditions.items():
        for recorded in (condition.validation, condition.test):
            played = plants[name].play(act, recorded.reset_seeds)
            recorded.scores = {metric: mean(values) for metric, values in played.metrics.items()}
    return pruned


def _record(system: RuleSystem, earlier: Recording) -> Recording:
    rules, states = Inference(system), np.array(earlier.states, np.float32)
    scores = rules.scores(rules.outputs(states))
    actions = rules.actions(states).reshape(len(states), -1).tolist()
    return earlier.model_copy(
        update={"actions": actions, "near_ties": [] if scores is None else near_ties(scores)}
    )
