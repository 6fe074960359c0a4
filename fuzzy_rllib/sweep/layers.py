"""How one set of settings is laid over another. Nothing here changes its arguments."""

import json
from typing import Any

from fuzzy_rllib.sweep.problems import Key, Location, dotted, problem

Layer = dict[str, Any]
"""Some of a variant's sections, as the file gives them: not validated, and without defaults."""

KIND_KEYS = {"env": "id", "algorithm": "name", "policy": "name"}
"""The key that says what kind of thing each section describes."""
SECTIONS = (*KIND_KEYS, "evaluation")


def as_layer(settings: dict[str, Any]) -> Layer:
    """Settings with their dotted keys nested, and with `env: Id-v0` or `policy: tsk` written out."""
    layer: Layer = {}
    for key, value in settings.items():
        where = getattr(key, "where", "")
        section, *inner = (Key(word, where) for word in key.split("."))
        for word in reversed(inner):
            value = {word: value}
        if section in KIND_KEYS and isinstance(value, str):
            value = {Key(KIND_KEYS[section], where): value}
        if value is not None:  # a section that was left blank
            layer = _join(layer, {section: value}, ())
    return layer


def overlay(under: Layer, over: Layer) -> Layer:
    """`over` wins key by key. A section that names another environment, algorithm or policy starts afresh."""
    kept = {section: value for section, value in under.items() if not _changes_kind(section, under, over)}
    if isinstance(over.get("algorithm"), dict) and "env_steps" in over["algorithm"]:
        kept = without(kept, {("algorithm", "updates")})  # the earlier budget would replace the later one
    return _merge(kept, over)


def _changes_kind(section: str, under: Layer, over: Layer) -> bool:
    before, after = (kind_of(layer, section) for layer in (under, over))
    return before is not None and after is not None and before != after


def kind_of(layer: Layer, section: str) -> str | None:
    """The `id` or `name` in a section. Built-in algorithms and policies may be named in any case."""
    settings = layer.get(section)
    kind = settings.get(KIND_KEYS.get(section)) if isinstance(settings, dict) else None
    if not isinstance(kind, str):
        return None
    return kind if section == "env" or ":" in kind else kind.lower()


def _merge(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    latest = {key: key for key in over}  # equal as text, but `over`'s key knows the line that now counts
    merged = {latest.get(key, key): value for key, value in under.items()}
    return merged | {key: _merge(under.get(key), value) for key, value in over.items()}


def _join(first: dict[str, Any], second: dict[str, Any], location: Location) -> dict[str, Any]:
    joined = dict(first)
    for key, value in second.items():
        if key in first:
            if not (isinstance(first[key], dict) and isinstance(value, dict)):
                raise problem(getattr(key, "where", ""), f"`{dotted((*location, key))}` is given twice.")
            value = _join(first[key], value, (*location, key))
        joined[key] = value
    return joined


def assign(data: Any, key: Key, value: Any) -> Any:
    """`data` with `value` at a dotted key. A step may be a list's index, or a key that has dots itself."""
    if not key:
        return value
    step = key.partition(".")[0]
    if isinstance(data, list):
        if not (step.isdecimal() and int(step) < len(data)):
            raise problem(
                key.where, f"`{step}` should be a position in a list of {len(data)}, counted from 0."
            )
        index, rest = int(step), Key(key[len(step) + 1 :], key.where)
        return [*data[:index], assign(data[index], rest, value), *data[index + 1 :]]
    data = data if isinstance(data, dict) else {}
    step = max((own for own in data if f"{key}.".startswith(f"{own}.")), key=len, default=step)
    inner = assign(data.get(step), Key(key[len(step) + 1 :], key.where), value)
    return _merge(data | {step: None} if step in data else data, {Key(step, key.where): inner})


def without(layer: Layer, dropped: set[tuple[str, str]]) -> Layer:
    """A layer less some (section, key) pairs."""
    return {
        section: {key: value for key, value in settings.items() if (section, key) not in dropped}
        if isinstance(settings, dict)
        else settings
        for section, settings in layer.items()
    }


def plain(data: Any) -> Any:
    """A copy whose keys have forgotten their lines, fit to be stored."""
    return json.loads(json.dumps(data))
