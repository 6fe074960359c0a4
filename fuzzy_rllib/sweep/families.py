"""From `compare`, `ablations` and `select` to the comparisons to make and the variants that may win."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fuzzy_rllib.records import Comparison, Family, Selection
from fuzzy_rllib.sweep.expansion import Draft, entry_at, named_variants, one_variant
from fuzzy_rllib.sweep.inspection import Inspected
from fuzzy_rllib.sweep.power import seeds_needed
from fuzzy_rllib.sweep.problems import problem, unknown, where_is
from fuzzy_rllib.sweep.schema import AblationsEntry, CompareEntry, SweepFile


class Questions:
    """What a sweep asks of its variants.

    A variant, metric or condition that the file names must exist wherever it is needed. One that a default
    brings in is used only where it exists.
    """

    def __init__(
        self,
        data: dict[str, Any],
        sweep: SweepFile,
        drafts: Sequence[Draft],
        inspected: Mapping[str, Inspected],
    ) -> None:
        self._data, self._sweep, self._drafts, self._inspected = data, sweep, drafts, inspected
        self._main = [draft for draft in drafts if draft.parent is None]
        self.selection = self._select()

    def families(self) -> list[Family]:
        families: dict[str, Family] = {}
        if self._sweep.compare is None:
            self._add(families, CompareEntry(baseline=self._main[0].name), {})
        for key in ("compare", "ablations"):
            for index, entry in enumerate(getattr(self._sweep, key) or ()):
                self._add(families, entry, entry_at(self._data, key, index), index)
        return list(families.values())

    def _select(self) -> Selection:
        select, given = self._sweep.select, self._data.get("select")
        fuzzy = [draft for draft in self._main if self._is_learned_and_fuzzy(draft)]
        candidates = self._named(select.variants, where_is(given, ["variants"])) or fuzzy or self._main
        first = self._inspected[candidates[0].name].settings.evaluation
        metric = select.metric or first.checkpoint_metric
        condition = select.condition or self._conditions(candidates[0])[0]
        able = [d for d in candidates if metric in self._metrics(d) and condition in self._conditions(d)]
        if select.variants or not able:
            for draft in candidates:
                self._require(draft, [metric], [condition], given)
        return Selection(metric=metric, condition=condition, variants=[draft.name for draft in able])

    def _add(
        self,
        families: dict[str, Family],
        entry: CompareEntry | AblationsEntry,
        given: dict[str, Any],
        index: int = 0,
    ) -> None:
        if isinstance(entry, AblationsEntry):
            where = where_is(given, ["of"])
            baseline = one_variant(entry.of, self._drafts, where)
            named = [draft for draft in self._drafts if draft.ablations == index]
            title = f"ablations of {baseline.name}"
        else:
            where = where_is(given, ["baseline"])
            baseline = one_variant(entry.baseline, self._drafts, where)
            named = self._named(entry.variants, where_is(given, ["variants"]))
            title = f"against {baseline.name}"
        comparisons = self._comparisons(entry, given, baseline, named)
        if not comparisons:
            if given and (named or len(self._main) > 1):
                raise problem(
                    where, f"no other variant shares a metric and condition with `{baseline.name}`."
                )
            return
        if entry.name in families:
            raise problem(where_is(given, ["name"]), f"the family `{entry.name}` is given twice.")
        numbered = (f"{title} ({number})" for number in range(2, len(families) + 2))
        name = entry.name or next(name for name in (title, *numbered) if name not in families)
        families[name] = Family(
            name=name,
            comparisons=comparisons,
            margin=entry.margin,
            threshold=entry.threshold,
            ablation=isinstance(entry, AblationsEntry),
            seeds_needed=seeds_needed(len(comparisons)),
        )

    def _comparisons(
        self, entry: CompareEntry | AblationsEntry, given: dict[str, Any], baseline: Draft, named: list[Draft]
    ) -> list[Comparison]:
        metrics = list(dict.fromkeys(entry.metric or [self._default_metric(baseline)]))
        conditions = list(dict.fromkeys(entry.conditions or self._conditions(baseline)))
        for draft in (baseline, *named):
            self._require(draft, metrics, entry.conditions or [], given)
        others = [draft for draft in named or self._main if draft is not baseline]
        baseline_seeds = set(baseline.seeds)
        for draft in others:
            if baseline_seeds.isdisjoint(draft.seeds):
                message = f"`{draft.name}` shares no seed with `{baseline.name}`, and comparisons pair seeds."
                raise problem(where_is(draft.layer, ["seeds"]) or draft.where, message)
        return [
            Comparison(variant=draft.name, baseline=baseline.name, condition=condition, metric=metric)
            for draft in others
            for metric in metrics
            if metric in self._metrics(draft)
            for condition in conditions
            if condition in self._conditions(draft)
        ]

    def _default_metric(self, baseline: Draft) -> str:
        return self.selection.metric if self.selection.metric in self._metrics(baseline) else "return"

    def _require(self, draft: Draft, metrics: Iterable[str], conditions: Iterable[str], given: Any) -> None:
        for kind, wanted, known in (
            ("metric", metrics, self._metrics(draft)),
            ("condition", conditions, self._conditions(draft)),
        ):
            for name in wanted:
                if name not in known:
                    where = where_is(given, [kind]) or where_is(given, [f"{kind}s"]) or draft.where
                    raise problem(where, f"variant `{draft.name}`: {unknown(kind, name, known)}")

    def _named(self, names: list[str] | None, where: str) -> list[Draft]:
        found = {d.name: d for name in names or () for d in named_variants(name, self._drafts, where)}
        return list(found.values())

    def _is_learned_and_fuzzy(self, draft: Draft) -> bool:
        inspected = self._inspected[draft.name]
        trains = inspected.settings.algorithm.config is not None and inspected.settings.policy.learned
        return trains and inspected.rules is not None

    def _metrics(self, draft: Draft) -> list[str]:
        return list(self._inspected[draft.name].task.metrics)

    def _conditions(self, draft: Draft) -> list[str]:
        return list(self._inspected[draft.name].settings.evaluation.conditions)
