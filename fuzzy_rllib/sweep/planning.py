"""From a sweep file to a plan. Planning starts no Ray, trains nothing and writes nothing."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fuzzy_rllib.records import Plan, Variant
from fuzzy_rllib.search.records import Search, SearchTrial
from fuzzy_rllib.sweep.compilation import is_compiled, with_compilation
from fuzzy_rllib.sweep.dependencies import find_teachers
from fuzzy_rllib.sweep.expansion import Draft, apply_overrides, expand
from fuzzy_rllib.sweep.families import Questions
from fuzzy_rllib.sweep.identity import lineage_of, planned_runs, training_digest
from fuzzy_rllib.sweep.inspection import Inspected, Inspector
from fuzzy_rllib.sweep.layers import as_layer, plain
from fuzzy_rllib.sweep.power import warnings_about
from fuzzy_rllib.sweep.problems import validated
from fuzzy_rllib.sweep.reading import locate, parse_sweep, read_text
from fuzzy_rllib.sweep.schema import SweepFile
from fuzzy_rllib.sweep.searches import SearchPlanner
from fuzzy_rllib.sweep.variant import resolve

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.store import Store


def make_plan(sweep: str | Path, overrides: Sequence[str] = (), store: "Store | None" = None) -> Plan:
    """Validate and expand a sweep, given by path or shipped name. `overrides` are `--set`'s KEY=VALUE.

    If `store` holds the sweep, `compile: auto` stays what it came to there.
    """

    def last_plan(name: str) -> Plan | None:
        return stored.plan if store and (stored := store.find(name)) else None

    path = locate(sweep)
    return _plan(read_text(path), path.name, path.parent, overrides, last_plan, frozen={})


def freeze(plan: Plan, folder: Path, variant: str, winner: SearchTrial) -> Plan:
    """The plan with a search's winner as that variant's settings. Its ablations and students follow."""
    searches = {each.name: each.search for each in plan.variants if each.search}
    searches[variant] = searches[variant].model_copy(update={"winner": winner})
    frozen = {name: search for name, search in searches.items() if search.winner}
    return _plan(plan.source, plan.name, folder, plan.overrides, lambda _: plan, frozen)


def plan_as_json(plan: Plan) -> dict[str, Any]:
    """What `plan --json` prints."""
    variants = [
        {"seeds": [run.seed for run in variant.runs]}
        | variant.model_dump(mode="json", exclude={"runs": True, "search": {"base", "forced", "teachers"}})
        for variant in plan.variants
    ]
    return {
        "name": plan.name,
        "runs": sum(len(variant.runs) for variant in plan.variants),
        "variants": [{"name": variant["name"]} | variant for variant in variants],
        **plan.model_dump(mode="json", include={"families", "select", "warnings"}),
        "compiled": plan.compiled,
    }


def _plan(
    source: str,
    label: str,
    folder: Path,
    overrides: Sequence[str],
    last_plan: Callable[[str], Plan | None],
    frozen: Mapping[str, Search],
) -> Plan:
    data, forced = apply_overrides(parse_sweep(source, label), overrides)
    data = as_layer(data)
    sweep = validated(SweepFile, data, fallback=label)
    winners = {name: as_layer(search.winner.values) for name, search in frozen.items() if search.winner}
    drafts = expand(data, sweep, forced, winners)
    settings = {draft.name: resolve(draft.layer, draft.where) for draft in drafts}

    # The user's code may print, and under --json standard output holds JSON alone.
    with redirect_stdout(sys.stderr), Inspector(folder) as inspector:
        inspected = {d.name: inspector.inspect(d, settings[d.name]) for d in drafts}
        teachers = find_teachers(drafts, inspected)
        questions = Questions(data, sweep, drafts, inspected)
        planner = SearchPlanner(drafts, inspected, teachers, forced, questions.selection, inspector)
        searches = {d.name: frozen.get(d.name) or planner.plan(d) for d in drafts if d.search is not None}

    # Only now: each trial of a search may compute something else, so none is compiled.
    if compiled := is_compiled(sweep.compile, settings.values(), last_plan(sweep.name)):
        settings = {name: with_compilation(each) for name, each in settings.items()}
        inspected = {name: replace(each, settings=settings[name]) for name, each in inspected.items()}

    undecided = {name for name, search in searches.items() if search and not search.winner}
    digests = _training_digests(drafts, inspected, teachers, undecided)
    variants = [
        Variant(
            name=draft.name,
            settings=json.loads(settings[draft.name].model_dump_json()),
            runs=planned_runs(settings[draft.name], digests[draft.name], draft.seeds),
            rules=inspected[draft.name].rules,
            parameters=inspected[draft.name].parameters,
            metrics=inspected[draft.name].task.metrics,
            conditions=list(settings[draft.name].evaluation.conditions),
            teacher=teachers.get(draft.name),
            parent=draft.parent,
            grid=plain(draft.grid),
            search=searches.get(draft.name),
            lineage=lineage_of(
                settings[draft.name], inspected[draft.name].code, digests.get(teachers.get(draft.name, ""))
            ),
        )
        for draft in drafts
    ]
    families = questions.families()
    return Plan(
        name=sweep.name,
        source=source,
        overrides=list(overrides),
        variants=variants,
        families=families,
        select=questions.selection,
        compiled=compiled,
        resources=sweep.resources,
        warnings=[*inspector.warnings, *warnings_about(variants, families)],
    )


def _training_digests(
    drafts: Sequence[Draft],
    inspected: Mapping[str, Inspected],
    teachers: Mapping[str, str],
    undecided: set[str],
) -> dict[str, str]:
    by_name = {draft.name: draft for draft in drafts}
    digests: dict[str, str] = {}
    for name in [*(name for name in by_name if name not in teachers), *teachers]:
        code = inspected[name].code
        if not undecided.isdisjoint([name, by_name[name].parent]):
            code += f" awaiting the search of {name}"  # placeholder settings must match no stored run
        digests[name] = training_digest(inspected[name].settings, code, digests.get(teachers.get(name, "")))
    return digests
