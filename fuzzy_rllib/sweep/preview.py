"""`plan`: what a sweep would run, what the store already holds of it, and what has changed since."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fuzzy_rllib.records import Variant
from fuzzy_rllib.sweep.dependencies import undecided
from fuzzy_rllib.sweep.planning import make_plan, plan_as_json
from fuzzy_rllib.sweep.reading import locate
from fuzzy_rllib.sweep.searching import usable_trials, with_stored_winners
from fuzzy_rllib.tracking.store import Store

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep


def plan(
    sweep: str | Path,
    overrides: Sequence[str] = (),
    *,
    store: str | Path | None = None,
    tracking_uri: str | None = None,
) -> dict[str, Any]:
    """Validate a sweep and describe it. Starts no Ray and writes nothing.

    Args:
        sweep: A path, or the name of a shipped sweep.
        overrides: `KEY=VALUE` strings, as for `--set`.

    Returns:
        What `plan --json` prints.
    """
    place = Store(store, tracking_uri)
    planned = make_plan(sweep, overrides)
    stored = place.find(planned.name)
    if stored:
        planned = with_stored_winners(planned, locate(sweep).parent, stored.search_trials)
    described, placeholders = plan_as_json(planned), undecided(planned)
    earlier = {variant.name: variant for variant in stored.plan.variants} if stored else {}
    for entry, variant in zip(described["variants"], planned.variants, strict=True):
        entry |= _tally(variant, stored)
        old = earlier.pop(variant.name, None)
        entry["changes"] = _changes(old, variant, variant.name in placeholders) if old else []
        if variant.search:
            entry["search"]["done"] = (
                len(usable_trials(variant.search, stored.search_trials)) if stored else 0
            )
    totals = {key: sum(entry[key] for entry in described["variants"]) for key in _TALLIES.values()}
    return described | totals | {"dropped": list(earlier)}


_TALLIES = {None: "done", "train": "to_train", "evaluate": "to_evaluate"}


def _tally(variant: Variant, stored: "StoredSweep | None") -> dict[str, int]:
    needs = Counter(stored.need(run) if stored else "train" for run in variant.runs)
    return {key: needs[need] for need, key in _TALLIES.items()}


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
