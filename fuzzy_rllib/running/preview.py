"""`plan`: what a sweep would run, what the store already holds of it, and what has changed since."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fuzzy_rllib.execution.pool import usable_cpus
from fuzzy_rllib.records import Variant
from fuzzy_rllib.running.cohorts import Need, untrained
from fuzzy_rllib.running.searching import usable_trials, with_stored_winners
from fuzzy_rllib.sweep.dependencies import undecided
from fuzzy_rllib.sweep.planning import make_plan, plan_as_json
from fuzzy_rllib.sweep.reading import locate
from fuzzy_rllib.tracking.store import Store

_TALLIES: dict[Need, str] = {None: "done", "train": "to_train", "evaluate": "to_evaluate"}


def plan(
    sweep: str | Path,
    overrides: Sequence[str] = (),
    *,
    estimate: bool = False,
    cpus: int | None = None,
    store: str | Path | None = None,
    tracking_uri: str | None = None,
) -> dict[str, Any]:
    """Validate a sweep and describe it. Starts no Ray and writes nothing.

    Args:
        sweep: A path, or the name of a shipped sweep.
        overrides: `KEY=VALUE` strings, as for `--set`.
        estimate: Also train for a moment, to tell the time and memory that `run` will take.
        cpus: The cores to estimate for; by default all.

    Returns:
        What `plan --json` prints.
    """
    place, cpus = Store(store, tracking_uri), usable_cpus(cpus)
    planned, folder = make_plan(sweep, overrides, place), locate(sweep).parent
    if stored := place.find(planned.name):
        planned = with_stored_winners(planned, folder, stored.search_trials)
    need = stored.need if stored else untrained
    earlier = {variant.name: variant for variant in stored.plan.variants} if stored else {}
    trials_done = {
        variant.name: len(usable_trials(variant.search, stored.search_trials)) if stored else 0
        for variant in planned.variants
        if variant.search
    }

    described, placeholders = plan_as_json(planned), undecided(planned)
    for entry, variant in zip(described["variants"], planned.variants, strict=True):
        needs, old = Counter(map(need, variant.runs)), earlier.pop(variant.name, None)
        entry |= {key: needs[each] for each, key in _TALLIES.items()}
        entry["changes"] = _changes(old, variant, variant.name in placeholders) if old else []
        if variant.search:
            entry["search"]["done"] = trials_done[variant.name]
    described |= {key: sum(entry[key] for entry in described["variants"]) for key in _TALLIES.values()}
    described["dropped"] = list(earlier)
    if estimate:
        from fuzzy_rllib.running import estimating

        described["estimate"] = estimating.estimate(planned, folder, need, trials_done, cpus)
    return described


def _changes(old: Variant, new: Variant, awaits_search: bool) -> list[dict[str, Any]]:
    """How a variant differs from its namesake in the last plan that was run."""
    identities = {run.seed: run.evaluation_identity for run in old.runs}
    if awaits_search:  # its settings and identities are placeholders
        changes = list(_differences(_search_of(old), _search_of(new)))
        replaced = bool(old.search and new.search and old.search.identity != new.search.identity)
    else:
        changes = list(_differences(old.settings, new.settings))
        replaced = any(identities.get(run.seed) not in (None, run.evaluation_identity) for run in new.runs)
    if replaced and not changes:
        changes.append({"setting": "teacher or code" if new.teacher else "code", "old": None, "new": None})
    seeds = [run.seed for run in new.runs]
    if set(seeds) != set(identities):
        changes.append({"setting": "seeds", "old": list(identities), "new": seeds})
    return changes


def _search_of(variant: Variant) -> dict[str, Any]:
    """A search as the file gives it: the variant's own settings, and those of the search under `search`."""
    if variant.search is None:
        return {}
    search = variant.search.model_dump(mode="json", exclude={"identity", "winner", "teachers"})
    return {**search.pop("base"), "--set": search.pop("forced"), "search": search}


def _differences(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[dict[str, Any]]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        if old != new:
            yield {"setting": ".".join(path), "old": old, "new": new}
    elif path in (("algorithm",), ("policy",)) and old.get("name") != new.get(
        "name"
    ):  # the other keys do not compare
        yield from _differences(old.get("name"), new.get("name"), (*path, "name"))
    else:
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*path, key))
