"""Taking one seed's state out of a cohort, and making a cohort of such states.

A class names all the attributes that training changes, as `saved = ("_streams", "stack.tensors")`:

    an array, a tensor or a list    has equally many rows for each seed, seed by seed
    a number or a tuple             is shared by the seeds
    a dict, or a declaring object   holds more of the same

The names of base classes count too, but a class that declares nothing itself cannot be saved, since it may
have state of its own. Arrays are restored in place, so views stay valid, unless a property's setter takes
them. A method `restored` is called afterwards, if there is one.
"""

from collections.abc import Sequence
from functools import reduce
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

_SHARED = (type(None), bool, int, float, str, tuple)


class Unsavable(Exception):
    """Some part of a cohort cannot give its state."""


class Misfit(Exception):
    """A state cannot be restored here. The message completes "starting over, since the snapshot ..."."""


def state_of(value: Any, position: int, seeds: int) -> Any:
    """One seed's part of a value, as nested dicts. It shares memory with the cohort."""
    if isinstance(value, np.ndarray | Tensor | list):
        rows, left_over = divmod(len(value), seeds)
        assert not left_over, "saved arrays and lists have a leading axis of seeds"
        return value[position * rows : (position + 1) * rows]
    if isinstance(value, _SHARED):
        return value
    parts = value if isinstance(value, dict) else {name: attrgetter(name)(value) for name in _names(value)}
    return {name: state_of(part, position, seeds) for name, part in parts.items()}


def restore(component: Any, states: Sequence[Any]) -> None:
    """Give each seed its state. They must be of one moment, but may come from different cohorts."""
    _assign(component, _joined(states))


def _names(component: Any) -> list[str]:
    kind = type(component)
    if "saved" not in vars(kind):
        raise Unsavable(f"{kind.__name__} does not declare its state")
    return [name for base in reversed(kind.__mro__) for name in vars(base).get("saved", ())]


def _joined(states: Sequence[Any]) -> Any:
    match first := states[0]:
        case np.ndarray():
            return np.concatenate(states)
        case Tensor():
            return torch.cat(list(states))
        case list():
            return [row for state in states for row in state]
        case dict() if all(state.keys() == first.keys() for state in states):
            return {name: _joined([state[name] for state in states]) for name in first}
        case _ if isinstance(first, _SHARED) and all(state == first for state in states):
            return first
    raise Misfit("disagrees with those of other seeds")


def _assign(component: Any, state: dict[str, Any]) -> None:
    names = _names(component)
    _require(state.keys() == set(names))
    for name in names:
        *path, last = name.split(".")
        owner = reduce(getattr, path, component)
        if isinstance(getattr(type(owner), last, None), property):
            setattr(owner, last, state[name])
        else:
            setattr(owner, last, _filled(getattr(owner, last, None), state[name]))
    if hasattr(component, "restored"):
        component.restored()


def _filled(current: Any, state: Any) -> Any:
    if isinstance(current, _SHARED):
        return state
    if isinstance(current, np.ndarray | Tensor):
        _require((current.shape, current.dtype) == (state.shape, state.dtype))
        current[...] = state
    elif isinstance(current, list):
        current[:] = state
    elif isinstance(current, dict):
        _require(current.keys() == state.keys())
        current.update({name: _filled(part, state[name]) for name, part in current.items()})
    else:
        _assign(current, state)
    return current


def _require(fits: bool) -> None:
    if not fits:
        raise Misfit("has another layout")
