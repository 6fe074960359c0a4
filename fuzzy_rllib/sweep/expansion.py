"""From `variants`, `grid`, `ablations` and `--set` to the merged layers of each variant."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from fuzzy_rllib.sweep.layers import SECTIONS, Layer, as_layer, assign, kind_of, overlay, without
from fuzzy_rllib.sweep.problems import (
    Key,
    Location,
    dotted,
    listed,
    problem,
    shown,
    unknown,
    validated,
    where_is,
)
from fuzzy_rllib.sweep.reading import parse_override
from fuzzy_rllib.sweep.schema import MAX_RUNS, SweepFile, VariantEntry, check_name, count_seeds
from fuzzy_rllib.sweep.variant import lacked_keys

_INHERITED = (*SECTIONS, "seeds")


@dataclass(frozen=True)
class Draft:
    """A variant whose layers are merged but not yet validated."""

    name: str
    where: str
    """The place in the file that defines it."""
    group: str
    """The entry of `variants` that it came from, which a grid shares among its points."""
    layer: Layer
    grid: dict[str, Any]
    search: Any
    """The entry's `search`, as written."""
    ablations: int | None = None
    """Which entry of `ablations` it came from."""
    parent: str | None = None

    @property
    def seeds(self) -> list[int]:
        seeds = _seeds(self.layer)
        return list(range(seeds)) if isinstance(seeds, int) else seeds


def apply_overrides(data: dict[str, Any], arguments: Sequence[str]) -> tuple[dict[str, Any], Layer]:
    """The file with `--set` applied to the sweep's own keys, and the layer that it lays over variants."""
    forced: Layer = {}
    for key, value in map(parse_override, arguments):
        section, _, rest = key.partition(".")
        if section == "variants" and "." in rest:
            _check_variant_exists(data.get("variants"), Key(rest, key.where))
        if section not in _INHERITED:
            data = assign(data, key, value)
        else:
            forced = overlay(forced, as_layer({key: value}))
    validated(VariantEntry, forced)
    return data, forced


def _check_variant_exists(variants: Any, key: Key) -> None:
    """A misspelt name would otherwise add a variant and leave the intended one as it was."""
    names = list(variants) if isinstance(variants, dict) else []
    if not any(f"{key}.".startswith(f"{name}.") for name in names):
        raise problem(key.where, unknown("entry of `variants`", key.partition(".")[0], names or ["none"]))


def expand(data: Layer, sweep: SweepFile, forced: Layer, winners: Mapping[str, Layer]) -> list[Draft]:
    """Every variant, in the file's order. `winners` holds what searches chose, by variant."""
    base = overlay({"seeds": sweep.seeds}, {key: value for key, value in data.items() if key in _INHERITED})
    expansion = _Expansion(forced, winners)
    expansion.add(base, data.get("variants") or {Key("default", where_is(data, ["name"])): {}}, ("variants",))
    for index, entry in enumerate(sweep.ablations):
        given = entry_at(data, "ablations", index)
        parent = one_variant(entry.of, list(expansion.drafts.values()), where_is(given, ["of"]))
        expansion.add(parent.layer, given["variants"], ("ablations", index, "variants"), index, parent.name)
    return _force(list(expansion.drafts.values()), forced)


def entry_at(data: Layer, key: str, index: int) -> dict[str, Any]:
    """An entry of `compare` or `ablations` as written; a lone entry needs no list around it."""
    return data[key][index] if isinstance(data[key], list) else data[key]


def named_variants(name: str, drafts: Sequence[Draft], where: str) -> list[Draft]:
    """The variant of this name, or all those of the grid of this name."""
    found = [draft for draft in drafts if draft.name == name] or [d for d in drafts if d.group == name]
    if not found:
        raise problem(where, unknown("variant", name, (draft.name for draft in drafts)))
    return found


def one_variant(name: str, drafts: Sequence[Draft], where: str) -> Draft:
    found = named_variants(name, drafts, where)
    if len(found) > 1:
        raise problem(
            where, f"`{name}` is a grid. Name one of its variants: {listed(d.name for d in found)}."
        )
    return found[0]


class _Expansion:
    def __init__(self, forced: Layer, winners: Mapping[str, Layer]) -> None:
        self.drafts: dict[str, Draft] = {}
        self._forced, self._winners = forced, winners
        self._runs = 0

    def add(
        self,
        base: Layer,
        entries: dict[Key, Any],
        location: Location,
        ablations: int | None = None,
        parent: str | None = None,
    ) -> None:
        changes = {name: _entry(name, entry, location) for name, entry in entries.items()}
        grids = {name: self._axes(change.get("grid", {}), ()) for name, change in changes.items()}
        self._count_runs({name: overlay(overlay(base, changes[name]), self._forced) for name in grids}, grids)
        for group, change in changes.items():
            inherited = {key: value for key, value in change.items() if key in _INHERITED}
            for name, point in _points(group, grids[group]):
                if name in self.drafts:
                    raise problem(name.where, f"the variant `{name}` is given twice.")
                layer = overlay(base, overlay(inherited, as_layer(point)))
                layer = overlay(layer, self._winners.get(name, {}))
                search = change.get("search")
                self.drafts[name] = Draft(
                    str(name), name.where, str(group), layer, point, search, ablations, parent
                )

    def _axes(self, grid: dict[Key, Any], prefix: Location) -> dict[Key, list[Any]]:
        """Each dotted key's values. One that `--set` fixes keeps only that value, so names stay true."""
        axes: dict[Key, list[Any]] = {}
        for word, values in grid.items():
            key = Key(dotted((*prefix, word)), word.where)
            check_setting_key(key)
            if isinstance(values, dict):
                axes |= self._axes(values, (key,))
            elif isinstance(values, list) and values:
                axes[key] = forced_values(self._forced, key) or values
            else:
                raise problem(
                    key.where, f"the grid of `{key}` should be a list of values, not {shown(values)}."
                )
        return axes

    def _count_runs(self, layers: dict[Key, Layer], grids: dict[Key, dict[Key, list[Any]]]) -> None:
        seeds = {name: count_seeds(_seeds(layer)) for name, layer in layers.items()}
        points = {name: math.prod(map(len, axes.values())) for name, axes in grids.items()}
        self._runs += sum(seeds[name] * points[name] for name in layers)
        if self._runs > MAX_RUNS:
            largest = max(layers, key=lambda name: seeds[name] * points[name])
            seeds_line = where_is(layers[largest], ["seeds"]) if seeds[largest] > points[largest] else ""
            raise problem(
                seeds_line or largest.where,
                f"the sweep has {self._runs:,} runs and the limit is {MAX_RUNS:,}. "
                "Use fewer seeds or grid values, or split the sweep.",
            )


def _seeds(layer: Layer) -> int | list[int]:
    return validated(VariantEntry, {"seeds": layer["seeds"]}).seeds or []


def check_setting_key(key: Key) -> None:
    section = key.partition(".")[0]
    if section not in SECTIONS:
        raise problem(
            key.where, f"`{key}` should start with one of {listed(SECTIONS)}, as in `policy.rules`."
        )


def forced_values(forced: Layer, key: str) -> list[Any]:
    """The value that `--set` gives to a dotted key, in a list; empty if it gives none."""
    value: Any = forced
    for word in key.split("."):
        if not isinstance(value, dict) or word not in value:
            return []
        value = value[word]
    return [value]


def _entry(name: Key, entry: Any, location: Location) -> Layer:
    try:
        check_name(name)
    except ValueError as error:
        raise problem(name.where, f"a variant's name {error}, but is {shown(name)}.") from None
    change = as_layer(entry) if isinstance(entry, dict) else {} if entry is None else entry
    at = Key(dotted((*location, name)), name.where)
    validated(VariantEntry, {at: change}, [at])
    return change


def _points(group: Key, axes: dict[Key, list[Any]]) -> Iterator[tuple[Key, dict[str, Any]]]:
    last_words = [key.rpartition(".")[2] for key in axes]
    labels = [
        word if last_words.count(word) == 1 else key for key, word in zip(axes, last_words, strict=True)
    ]
    where = next((key.where for key in axes), group.where)
    for values in product(*axes.values()):
        parts = [f"{label}={_label(value)}" for label, value in zip(labels, values, strict=True)]
        yield Key("/".join([group, *parts]), where), dict(zip(axes, values, strict=True))


def _label(value: Any) -> str:
    """A value in a variant's name, without the commas and brackets that would need quoting."""
    if isinstance(value, list):
        return "x".join(map(_label, value)) or "none"
    if isinstance(value, dict):
        return "-".join(map(_label, value.values())) or "none"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return value if isinstance(value, str) else shown(value)


def _force(drafts: list[Draft], forced: Layer) -> list[Draft]:
    """Lay `--set` over every variant, less the keys that only other variants' algorithms or policies have."""
    if not forced:
        return drafts
    # A user's class has every setting that any of its variants gives it.
    given: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for draft in drafts:
        if kind := kind_of(draft.layer, "policy"):
            given[kind] |= {("policy", key) for key in draft.layer["policy"]}
    lacking = [
        lacked_keys(draft.layer, forced) - given[kind_of(overlay(draft.layer, forced), "policy") or ""]
        for draft in drafts
    ]
    nowhere = set.intersection(*lacking)  # these stay, to be refused or to reach a user's policy
    return [
        replace(draft, layer=overlay(draft.layer, without(forced, lacks - nowhere)))
        for draft, lacks in zip(drafts, lacking, strict=True)
    ]
