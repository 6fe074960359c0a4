"""Where a student departs from its teacher, on the states that the teacher visits in the test scenarios."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fuzzy_rllib.analysis.agreement import agrees, certified, correlation, softened_kl
from fuzzy_rllib.analysis.subject import Analysis, Subject
from fuzzy_rllib.analysis.visits import as_table, axis_labels, input_ranges, outputs_at, plane, visit
from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.records import Table

DENSITY_BINS = 20
MAP_BINS = 40


def measure(subject: Subject) -> dict[str, Table]:
    assert subject.teacher is not None
    task, metric = subject.checkpoint.task, subject.evaluation.checkpoint_metric
    student, teacher = subject.checkpoint.policy, subject.teacher.policy
    by_student, worse = visit(subject, [student]), 1 if task.metrics[metric] == "min" else -1
    summaries, scenarios, cells = [], [], []
    for condition, (taught,) in visit(subject, [teacher]).items():
        obs, key = np.concatenate(taught.obs), {"condition": condition}
        reference, copy = outputs_at(teacher, task, obs), outputs_at(student, task, obs)
        disagrees = ~agrees(reference, copy)
        quartiles = disagreement_by_density(_bins(obs, task, DENSITY_BINS), disagrees)
        summaries.append(key | _summary(reference, copy) | {f"q{n}": q for n, q in enumerate(quartiles, 1)})
        cells += [key | cell for cell in _map_cells(obs, task, disagrees)]
        gaps = worse * np.subtract(by_student[condition][0].metrics[metric], taught.metrics[metric])
        episodes = np.split(disagrees, np.cumsum([len(each) for each in taught.obs])[:-1])
        scenarios += [
            key | {"scenario": index, "disagreement": episode.mean(), "metric": metric, "gap": gap}
            for index, (episode, gap) in enumerate(zip(episodes, gaps, strict=True))
        ]
    return {
        "fidelity": as_table(summaries),
        "fidelity_scenarios": as_table(scenarios),
        "disagreement_map": as_table(cells),
        "axis_labels": axis_labels(task),
    }


def disagreement_by_density(bins: np.ndarray, disagrees: np.ndarray) -> list[float]:
    """The disagreement in each quarter of the states, from those in the rarest bins to the most visited.

    Equally dense states that straddle two quarters are shared out at their mean rate, so that their order
    in time has no say.
    """
    _, bin_of, counts = np.unique(bins, axis=0, return_inverse=True, return_counts=True)
    _, level_of, sizes = np.unique(counts[bin_of], return_inverse=True, return_counts=True)
    states, disagreements = (
        np.append(0, np.cumsum(each)) for each in (sizes, np.bincount(level_of, disagrees))
    )
    edges = np.linspace(0, len(bins), 5)
    return (np.diff(np.interp(edges, states, disagreements)) / np.diff(edges)).tolist()


def _summary(reference: np.ndarray, copy: np.ndarray) -> dict[str, Any]:
    return {
        "states": len(reference),
        "agreement": agrees(reference, copy).mean(),
        "kl": softened_kl(reference, copy).mean(),
        "correlation": correlation(reference.ravel(), copy.ravel()).item(),
        "correlation_within_state": correlation(reference, copy).mean(),
        "certified": certified(reference, copy).mean(),
        "certified_any_offset": certified(reference, copy, any_offset=True).mean(),
    }


def _bins(obs: np.ndarray, task: Task, count: int) -> np.ndarray:
    """Each state's bin along each input's range; a state beyond the range falls into the outermost."""
    low, high = input_ranges(task)
    return np.clip((obs - low) / (high - low) * count, 0, count - 1).astype(int)


def _map_cells(obs: np.ndarray, task: Task, disagrees: np.ndarray) -> Iterator[dict[str, Any]]:
    low, high = input_ranges(task)[:, plane(task)]
    width, height = (high - low) / MAP_BINS
    cells, cell_of, counts = np.unique(
        _bins(obs, task, MAP_BINS)[:, plane(task)], axis=0, return_inverse=True, return_counts=True
    )
    corners = low + cells * [width, height]
    for (x, y), states, disagreements in zip(corners, counts, np.bincount(cell_of, disagrees), strict=True):
        yield {
            "x": x,
            "y": y,
            "width": width,
            "height": height,
            "states": states,
            "disagreements": disagreements,
        }


def _obstacle(task: Task, policy: PolicySettings, has_teacher: bool) -> str | None:
    return (
        None
        if has_teacher and isinstance(task.actions, DiscreteActions)
        else "a teacher and discrete actions"
    )


FIDELITY = Analysis(measure, _obstacle)
