"""The part of a written search space that applies to one variant, and proposals that try its limits."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from fuzzy_rllib.search.space import Dimension
from fuzzy_rllib.sweep.expansion import check_setting_key, forced_values
from fuzzy_rllib.sweep.layers import Layer
from fuzzy_rllib.sweep.problems import Key, problem, shown

_UNSEARCHABLE = ("env.id", "algorithm.teacher", "evaluation")
"""These would change what a trial's score means, or what it depends on."""


def usable_space(written: Mapping[Key, Dimension], settings: Layer, forced: Layer) -> dict[Key, Dimension]:
    """Less what `--set` has `forced`. A `when` that asks about unsearched `settings` is decided here."""
    space: dict[Key, Dimension] = {}
    waiting = set(written)
    for key, dimension in written.items():
        check_setting_key(key)
        if any(f"{key}.".startswith(f"{fixed}.") or fixed.startswith(f"{key}.") for fixed in _UNSEARCHABLE):
            raise problem(key.where, f"`{key}` cannot be searched. Name single settings, or use a `grid`.")
        searched = {other: allowed for other, allowed in dimension.when.items() if other in space}
        for other, allowed in searched.items():
            if wrong := [value for value in allowed if value not in (space[Key(other)].choices or ())]:
                message = f"`{key}` needs `{other}` to be {shown(wrong[0])}, which is not among its choices."
                raise problem(key.where, message)
        fixed = {other: forced_values(settings, other) for other in dimension.when if other not in searched}
        for other, value in fixed.items():
            if other in waiting or not (value or other in written):
                message = f"the `when` of `{key}` names `{other}`, which is no setting above it."
                raise problem(key.where, message)
        exists = all(value and value[0] in dimension.when[other] for other, value in fixed.items())
        if exists and not forced_values(forced, key):
            space[key] = dimension.model_copy(update={"when": searched})
        waiting.remove(key)
    return space


def corners(space: Mapping[Key, Dimension]) -> Iterator[dict[str, Any]]:
    """Proposals in which every choice and both ends of every range occur at least once."""
    for key, dimension in space.items():
        # A value between the ends shows up a `range` on a setting that takes only whole numbers.
        between = [math.nextafter(*dimension.extremes)] if dimension.size == math.inf else []
        for value in (*dimension.extremes, *between):
            pinned: dict[str, Any] = {key: value}
            for other in reversed(list(space)):  # a `when` only names settings above it
                if other in pinned:
                    pinned = {name: allowed[0] for name, allowed in space[other].when.items()} | pinned
            values: dict[str, Any] = {}
            for other, each in space.items():
                if each.applies(values):
                    values[other] = pinned.get(other, each.extremes[0])
            yield values
