"""Bad input in a sweep file, told in a line or two: where it is, what is wrong and what would be right."""

import difflib
import json
from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fuzzy_rllib.errors import InputError

Location = Sequence[str | int]
Model = TypeVar("Model", bound=BaseModel)

_LISTED_NAMES = 12
_SHOWN_CHARACTERS = 60
_EXPECTED = {
    "a whole number": ("int_parsing", "int_type", "int_from_float"),
    "a number": ("float_parsing", "float_type"),
    "true or false": ("bool_parsing", "bool_type"),
    "text": ("string_type",),
    "a list, such as [a, b]": ("list_type", "tuple_type"),
    "`key: value` pairs": ("dict_type", "model_type", "model_attributes_type"),
}


class Key(str):
    """A mapping's key that remembers where it was written, however often its mapping is merged."""

    where: str

    def __new__(cls, text: str, where: str = "") -> Self:
        key = super().__new__(cls, text)
        key.where = where
        return key


def where_is(data: Any, location: Location) -> str:
    """The file and line, or the `--set` argument, of the deepest key of `location` that `data` holds."""
    where = ""
    for step in location:
        if isinstance(data, dict) and step in data:
            where = getattr(next(key for key in data if key == step), "where", "") or where
            data = data[step]
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
            if isinstance(data, dict) and data:
                where = where_is(data, [next(iter(data))]) or where
    return where


def problem(where: str, message: str) -> InputError:
    return InputError(f"{where}: {message}" if where else message)


def dotted(location: Location) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")


def shown(value: Any) -> str:
    """A value as a sweep file would give it, on one short line."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."


def listed(names: Iterable[object], limit: int = _LISTED_NAMES) -> str:
    names = [str(name) for name in names]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def unknown(kind: str, name: str, known: Iterable[str], limit: int = _LISTED_NAMES) -> str:
    """Say that `name` is no known `kind`, which one was likely meant, and which exist."""
    known = list(known)
    by_folded = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    guess = f" Did you mean `{by_folded[close[0]]}`?" if close else ""
    return f"unknown {kind} `{shown(name)[1:].removesuffix(chr(34))}`.{guess}\nKnown: {listed(known, limit)}."


def validated(model: type[Model], data: Any, at: Location = (), fallback: str = "") -> Model:
    """What `data` holds at the location `at`, as a `model`. `fallback` is the place to blame if no key is."""
    value = data
    for step in at:
        value = value[step]
    try:
        return model.model_validate(value)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        inside = _without_union_labels(first, value)
        location = (*at, *inside)
        message = _explain(first, location, _model_at(model, inside[:-1]))
        raise problem(where_is(data, location) or fallback, message) from None


def _without_union_labels(details: ErrorDetails, value: Any) -> Location:
    """Pydantic's location, less the steps that name a branch of a union and not a place in the data."""
    steps: list[str | int] = []
    for step in details["loc"]:
        in_list = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if in_list or (isinstance(value, dict) and step in value):
            steps.append(step)
            value = value[step]
    return [*steps, details["loc"][-1]] if details["type"] == "missing" else steps


def _model_at(model: type[BaseModel], location: Location) -> type[BaseModel]:
    for step in location:
        if isinstance(step, str) and step in model.model_fields:
            model = next(iter(_models_in(model.model_fields[step].annotation)), model)
    return model


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]


def _explain(details: ErrorDetails, location: Location, owner: type[BaseModel]) -> str:
    setting, kind = dotted(location), details["type"]
    if kind == "extra_forbidden":
        key = str(location[-1])
        inside = f"{dotted(location[:-1])}: " if location[:-1] else ""
        if ":" in key:
            return f"{inside}{shown(key)} needs a space after its colon."
        return inside + unknown("key", key, owner.model_fields, limit=40)
    if kind == "missing":
        return f"`{setting}` is missing."
    reason = details["msg"].removeprefix("Value error, ").removeprefix("Input ").removesuffix(".")
    reason = next((f"should be {what}" for what, kinds in _EXPECTED.items() if kind in kinds), reason)
    if kind == "value_error" and not reason.startswith("should"):
        return f"{setting}: {reason}." if setting else f"{reason}."
    given = "empty" if details["input"] is None else shown(details["input"])
    if reason.startswith("should"):
        return f"`{setting}` {reason}, but is {given}."
    return f"`{setting}` is {given}. {reason}."
