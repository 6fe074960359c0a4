"""`explain`: one decision, one episode, or the policy as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic_core import to_jsonable_python

from fuzzy_rllib.deploy import anatomy
from fuzzy_rllib.deploy.decisions import Decision, Probe
from fuzzy_rllib.deploy.loading import load_policy
from fuzzy_rllib.deploy.manifest import Manifest, read_recording
from fuzzy_rllib.deploy.output import check_file, write_file
from fuzzy_rllib.deploy.plant import Plant, own_plants
from fuzzy_rllib.deploy.wording import notes, rule_texts
from fuzzy_rllib.errors import InputError


@dataclass
class Explanation:
    """What was not asked for stays empty."""

    policy: str
    inputs: list[str]
    outputs: list[str]
    """What the policy computes before it acts: scores, or actions that are not yet clipped or rounded."""
    notes: list[str]
    rules: dict[int, str]
    condition: str | None = None

    # An observation or an episode.
    episode: int | None = None
    scores: dict[str, float] = field(default_factory=dict)
    """Of the episode; or, for the policy, the metric with all its rules."""
    decisions: list[Decision] = field(default_factory=list)
    baseline: list[float] = field(default_factory=list)
    shapley_is_exact: bool | None = None

    # The policy.
    worths: list[anatomy.RuleWorth] = field(default_factory=list)
    uncovered: anatomy.Uncovered | None = None
    surfaces: list[anatomy.Surface] = field(default_factory=list)


def explain(
    bundle: str | Path,
    obs: ArrayLike | None = None,
    *,
    episode: int | None = None,
    condition: str | None = None,
    metric: str = "return",
    axes: Sequence[str | int] | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Explain the decision for `obs`, or those of a test episode, or with neither the policy as a whole.

    Args:
        episode: Which of the recorded test episodes, counted from 0.
        condition: Where episodes are played; by default the condition that the sweep chooses by.
        metric: What a rule's absence is measured in.
        axes: The control surface's inputs, by name or position; by default the two that matter most.
        out: An .html file for the explanation as a page.

    Returns:
        What `explain --json` prints.
    """
    _, explanation = examine(bundle, obs, episode, condition, metric, axes, out, overwrite)
    return to_jsonable_python(explanation, inf_nan_mode="null")


def examine(
    bundle: str | Path,
    obs: ArrayLike | None,
    episode: int | None,
    condition: str | None,
    metric: str,
    axes: Sequence[str | int] | None,
    out: str | Path | None,
    overwrite: bool,
) -> tuple[Probe, Explanation]:
    """`explain`, for a caller that goes on to show the result."""
    if obs is not None and episode is not None:
        raise InputError("Give either --obs or --episode, not both.")
    check_file(out, (".html", ".htm"), overwrite)
    policy, recording = load_policy(bundle), read_recording(bundle)
    manifest, system = policy.manifest, policy.manifest.rules
    condition, metric, shown = (
        manifest.condition(condition)[0],
        manifest.metric(metric),
        _axes(manifest, axes),
    )
    probe = Probe(policy, recording.visited())
    explanation = Explanation(
        policy=str(manifest.provenance),
        inputs=[entry.name for entry in manifest.spaces.inputs],
        outputs=probe.names,
        notes=notes(system) if system else [f"The policy {manifest.provenance.policy['name']} has no rules."],
        rules={text.number: str(text) for text in rule_texts(system)} if system else {},
    )
    with own_plants(manifest.environment.id):
        if obs is not None:
            _add_decisions(explanation, probe, np.atleast_2d(policy.observations(obs)))
        elif episode is not None:
            _add_episode(explanation, probe, condition, episode)
        else:
            explanation.surfaces = anatomy.surfaces(probe, shown)
            _add_rules(explanation, probe, condition, metric)
    if out is not None:
        from fuzzy_rllib.report.explanation import explanation_page

        write_file(out, explanation_page(probe, explanation).encode())
    return probe, explanation


def _axes(manifest: Manifest, axes: Sequence[str | int] | None) -> list[int] | None:
    if axes is None:
        return None
    shown = [manifest.spaces.input_index(int(each) if str(each).isdecimal() else each) for each in axes]
    if len(set(shown)) != len(shown) or not 1 <= len(shown) <= 2:
        raise InputError(f"The control surface takes one input or two different ones, not {list(axes)}.")
    return shown


def _add_decisions(explanation: Explanation, probe: Probe, obs: np.ndarray) -> None:
    explanation.decisions, explanation.baseline, explanation.shapley_is_exact = probe.decide(obs)
    manifest = probe.policy.manifest
    if manifest.covered:
        outside = (obs.min(axis=0) < manifest.covered.low) | (obs.max(axis=0) > manifest.covered.high)
        if names := [name for name, beyond in zip(explanation.inputs, outside, strict=True) if beyond]:
            explanation.notes.append(f"Outside the range that training covered: {', '.join(names)}.")


def _add_episode(explanation: Explanation, probe: Probe, condition: str, episode: int) -> None:
    manifest = probe.policy.manifest
    recorded = manifest.conditions[condition]
    if not 0 <= episode < len(recorded.test.reset_seeds):
        raise InputError(
            f"--episode should be from 0 to {len(recorded.test.reset_seeds) - 1}, but is {episode}."
        )
    plant = Plant(manifest, recorded.keywords)
    played = plant.play(probe.policy.act, [recorded.test.reset_seeds[episode]], trajectories=True)
    explanation.condition, explanation.episode, explanation.scores = condition, episode, played.means()
    _add_decisions(explanation, probe, played.obs[0])


def _add_rules(explanation: Explanation, probe: Probe, condition: str, metric: str) -> None:
    manifest, rules = probe.policy.manifest, probe.rules
    if rules is None:
        return
    explanation.uncovered = anatomy.uncovered(rules, manifest, probe.visited)
    try:
        plants = {name: Plant(manifest, each.keywords) for name, each in manifest.conditions.items()}
    except InputError as error:  # the rest is still worth having on a machine without the plant
        explanation.notes.append(f"No episode was played, so firing is over recorded states only. {error}")
        explanation.worths = anatomy.rule_worths(rules, probe.visited, {})
        return
    reset_seeds = manifest.conditions[condition].validation.reset_seeds
    played = [plant.play(probe.policy.act, reset_seeds, trajectories=True) for plant in plants.values()]
    states = np.concatenate([obs for episodes in played for obs in episodes.obs])
    score, losses = anatomy.losses_without(rules, plants[condition], reset_seeds, metric, states)
    explanation.condition, explanation.scores = condition, {metric: score}
    explanation.worths = anatomy.rule_worths(rules, states, losses)
