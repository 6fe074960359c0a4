"""From a variant's `search` to a validated search, before any trial is spent on a space that cannot work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fuzzy_rllib.records import Selection
from fuzzy_rllib.search.records import Search
from fuzzy_rllib.sweep.expansion import Draft, check_setting_key, forced_values
from fuzzy_rllib.sweep.identity import digest, training_digest
from fuzzy_rllib.sweep.inspection import Inspected, Inspector
from fuzzy_rllib.sweep.layers import SECTIONS, Layer, as_layer, plain
from fuzzy_rllib.sweep.problems import Key, listed, problem, unknown, validated, where_is
from fuzzy_rllib.sweep.schema import MAX_RUNS, SearchSettings, count_seeds
from fuzzy_rllib.sweep.search_spaces import corners, usable_space
from fuzzy_rllib.sweep.variant import lacked_keys, resolve, trial_layer

FIRST_TUNING_SEED = 1_000_000
"""Above every seed that a count of reporting seeds can reach."""


class SearchPlanner:
    def __init__(
        self,
        drafts: Sequence[Draft],
        inspected: Mapping[str, Inspected],
        teachers: Mapping[str, str],
        forced: Layer,
        selection: Selection,
        inspector: Inspector,
    ) -> None:
        self._inspected, self._teachers, self._selection = inspected, teachers, selection
        self._inspector, self._forced = inspector, _sections_of(forced)
        self._written = {draft.group: draft.search for draft in drafts if draft.search is not None}
        self._reporting_seeds = {seed for draft in drafts for seed in draft.seeds}
        self._runs = sum(len(draft.seeds) for draft in drafts)

    def plan(self, draft: Draft) -> Search | None:
        """None if `--set` fixes every searched setting."""
        where = where_is(draft.search, ["space"]) or draft.where
        written = self._with_borrowed_keys(draft)
        at = Key("search", where)
        search = validated(SearchSettings, {at: written}, [at])
        if not search.space:
            raise problem(where, f"the search of `{draft.name}` has no setting to search. Give it a `space`.")
        settings = self._inspected[draft.name].settings.model_dump(mode="json")
        space = usable_space({key: search.space[key] for key in written["space"]}, settings, self._forced)
        if not space:
            return None
        seeds = self._seeds(search, where_is(written, ["seeds"]) or where)
        base, while_tuning = _sections_of(draft.layer), as_layer(written.get("while_tuning") or {})
        for key in while_tuning:
            check_setting_key(key)  # type: ignore[arg-type]
        for key in space:
            if key in draft.grid or forced_values(while_tuning, key):
                raise problem(key.where, f"`{key}` is both searched and fixed by `grid` or `while_tuning`.")

        samples = [
            self._inspect(draft, trial_layer(base, values, while_tuning, self._forced), search, where)
            for values in corners(space)
        ]
        teachers = self._teacher_chain(draft.name)
        metric, condition = self._selection.metric, self._selection.condition
        decisive = {
            "seeds": seeds,
            "space": plain({key: dimension.model_dump(mode="json") for key, dimension in space.items()}),
            "rungs": [] if search.fewest_rules else sorted(set(search.rungs)),
            "metric": metric,
            "direction": samples[0].task.metrics[metric],
            "condition": condition,
            **search.model_dump(include={"batch", "sampler_seed", "score", "fewest_rules"}),
        }
        trainings = [training_digest(each.settings, each.code, None) for each in (*teachers, *samples)]
        scoring = samples[0].settings.evaluation
        return Search(
            identity=digest(decisive, list(space), trainings, scoring.conditions[condition]),
            trials=search.trials,
            tolerance=search.tolerance,
            base=plain(base),
            while_tuning=plain(while_tuning),
            forced=plain(self._forced),
            teachers=[teacher.settings.model_dump(mode="json") for teacher in teachers],
            **decisive,
        )

    def _with_borrowed_keys(self, draft: Draft) -> dict[str, Any]:
        own = {"like": draft.search} if isinstance(draft.search, str) else draft.search
        if (like := own.get("like")) is None:
            return own
        lenders = {name: s for name, s in self._written.items() if isinstance(s, dict) and not s.get("like")}
        if like not in lenders:
            where = where_is(own, ["like"]) or draft.where
            raise problem(where, unknown("variant with a search of its own", like, lenders))
        borrowed = dict(lenders[like])
        for part in ("space", "while_tuning"):
            settings = borrowed.get(part) or {}
            borrowed[part] = {key: value for key, value in settings.items() if _applies(draft, key, value)}
        return borrowed | own

    def _seeds(self, search: SearchSettings, where: str) -> list[int]:
        self._runs += search.trials * count_seeds(search.seeds)
        if self._runs > MAX_RUNS:
            raise problem(
                where,
                f"with its searches the sweep has {self._runs:,} runs and the limit is {MAX_RUNS:,}. "
                "Use fewer trials or tuning seeds.",
            )
        seeds = search.seeds
        if isinstance(seeds, int):
            seeds = list(range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + seeds))
        if shared := sorted(self._reporting_seeds.intersection(seeds)):
            raise problem(
                where,
                f"the tuning seeds overlap the seeds that the sweep reports: {listed(shared)}. "
                "A setting scores too well on the seeds it was tuned on, so tune on others.",
            )
        return seeds

    def _inspect(self, draft: Draft, layer: Layer, search: SearchSettings, where: str) -> Inspected:
        trial = self._inspector.inspect(replace(draft, layer=layer), resolve(layer, where))
        metric, condition = self._selection.metric, self._selection.condition
        if metric not in trial.task.metrics or condition not in trial.settings.evaluation.conditions:
            message = (
                f"a search is scored as `select` says, but `{draft.name}` has no {metric} under {condition}."
            )
            raise problem(where, message)
        if search.fewest_rules and trial.rules is None:
            raise problem(where, f"`fewest_rules` needs rules, and `{trial.settings.policy.name}` has none.")
        return trial

    def _teacher_chain(self, name: str) -> list[Inspected]:
        teacher = self._teachers.get(name)
        return [] if teacher is None else [*self._teacher_chain(teacher), self._inspected[teacher]]


def _sections_of(layer: Layer) -> Layer:
    return {section: settings for section, settings in layer.items() if section in SECTIONS}


def _applies(draft: Draft, key: str, value: Any) -> bool:
    """Whether to borrow a key. One that picks the algorithm or policy would undo the variant."""
    needed = [key, *((value.get("when") or ()) if isinstance(value, dict) else ())]
    lacked = (lacked_keys(draft.layer, as_layer({each: 0})) for each in needed if not each.endswith(".name"))
    return key not in ("algorithm.name", "policy.name") and not any(lacked)
