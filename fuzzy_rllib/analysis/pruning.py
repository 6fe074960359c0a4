"""What is lost when a rule base keeps only its most used rules.

Ranking rules on the test scenarios that also score the pruned policy may flatter it, so each size is pruned
twice: with that ranking, and with one from separate scenarios of the same seed.
"""

import numpy as np

from fuzzy_rllib.analysis.agreement import agrees, certified
from fuzzy_rllib.analysis.playing import Episodes
from fuzzy_rllib.analysis.rule_usage import usage_of
from fuzzy_rllib.analysis.subject import Analysis, Subject
from fuzzy_rllib.analysis.visits import as_table, outputs_at, visit
from fuzzy_rllib.cohort.streams import derived_seeds
from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.tsk import TSK
from fuzzy_rllib.policies.tsk_grid import GridTSK
from fuzzy_rllib.records import Table

SIZES = (8, 16, 32, 64, 96, 128)
SMALL_SIZES = (1, 2, 4, 8)
"""For rule bases of up to 16 rules."""


def measure(subject: Subject) -> dict[str, Table]:
    task, policy = subject.checkpoint.task, subject.checkpoint.policy
    assert isinstance(policy, TSK | GridTSK)
    tested = visit(subject, [policy])
    separate = visit(subject, [policy], derived_seeds(subject.seed, "ranking", subject.evaluation.episodes))
    rankings = {
        "test": usage_of(policy, task, _observations(tested)).ranking(),
        "separate": usage_of(policy, task, _observations(separate)).ranking(),
    }
    states = np.concatenate(_observations(tested))
    full, whole, total = outputs_at(policy, task, states), policy.as_tsk(), len(rankings["test"])
    fidelity, scores = [], []
    for size in [size for size in (SIZES if total > 16 else SMALL_SIZES) if size < total]:
        pruned = [whole.subset(sorted(ranking[:size].tolist())) for ranking in rankings.values()]
        played = visit(subject, pruned)
        for position, ranked_on in enumerate(rankings):
            key, values = {"ranked_on": ranked_on, "rules": size}, outputs_at(pruned[position], task, states)
            kept = {"agreement": agrees(full, values).mean(), "certified": certified(full, values).mean()}
            fidelity.append(key | kept)
            scores += _scores(key, played, position)
    for ranked_on in rankings:
        scores += _scores({"ranked_on": ranked_on, "rules": total}, tested, 0)
    return {"pruning": as_table(fidelity), "pruning_scores": as_table(scores)}


def _observations(played: dict[str, list[Episodes]]) -> list[np.ndarray]:
    return [obs for (episodes,) in played.values() for obs in episodes.obs]


def _scores(
    key: dict[str, object], played: dict[str, list[Episodes]], position: int
) -> list[dict[str, object]]:
    return [
        key | {"condition": condition, "metric": metric, "value": value}
        for condition, episodes in played.items()
        for metric, value in episodes[position].means().items()
    ]


def _obstacle(task: Task, policy: PolicySettings, has_teacher: bool) -> str | None:
    prunable = (policy.rule_count(task) or 0) > 1 and isinstance(policy.outline(task), TSK | GridTSK)
    if prunable and isinstance(task.actions, DiscreteActions):
        return None
    return "discrete actions and two or more rules on the inputs, as `tsk` and `tsk_grid` have"


PRUNING = Analysis(measure, _obstacle)
