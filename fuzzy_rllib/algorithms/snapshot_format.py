"""A seed's state as one safetensors file: its arrays, all else as JSON, and a checksum. No pickle."""

import hashlib
import json
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from fuzzy_rllib.cohort.state import Misfit, Unsavable

FORMAT_VERSION = 1
_DTYPES = {np.dtype(code) for code in "?bhiqBHIQefd"}  # booleans, integers and floats of up to 64 bits


def encode(state: Any) -> bytes:
    """Takes arrays, tensors, generators and plain values, within lists, tuples and dicts."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps({"format_version": FORMAT_VERSION, "state": _as_json(state, arrays)})
    arrays["description"] = np.frombuffer(text.encode(), np.uint8)
    return safetensors.numpy.save(arrays | {"sha256": np.frombuffer(_digest(arrays), np.uint8)})


def decode(content: bytes) -> Any:
    try:
        arrays = safetensors.numpy.load(content)
        if arrays.pop("sha256").tobytes() != _digest(arrays):
            raise Misfit("is damaged")
        description = json.loads(arrays["description"].tobytes())
        if description["format_version"] != FORMAT_VERSION:
            raise Misfit(f"has format {description['format_version']}")
        return _from_json(description["state"], arrays)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise Misfit("is damaged") from error


def _digest(arrays: dict[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.data)
    return digest.digest()


def _as_json(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """What JSON lacks becomes {kind: content}, and an array's content is its name in `arrays`."""
    match value:
        case np.ndarray() if value.dtype in _DTYPES:
            arrays[name := str(len(arrays))] = np.asarray(value, order="C")
            return {"array": name}
        case np.generic():
            return {"number": _as_json(np.asarray(value), arrays)}
        case Tensor() if value.dtype != torch.bfloat16:
            return {"tensor": _as_json(value.numpy(force=True), arrays)}
        case np.random.Generator(bit_generator=np.random.PCG64(seed_seq=np.random.SeedSequence() as origin)):
            return {"generator": [origin.state, value.bit_generator.state]}
        case dict():
            return {"dict": [_as_json([name, part], arrays) for name, part in value.items()]}
        case tuple():
            return {"tuple": _as_json(list(value), arrays)}
        case list():
            return [_as_json(part, arrays) for part in value]
        case None | bool() | int() | float() | str():
            return value
    raise Unsavable(f"a snapshot cannot hold {getattr(value, 'dtype', type(value))}")


def _from_json(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    match value:
        case {"array": name}:
            return arrays[name]
        case {"number": array}:
            return _from_json(array, arrays)[()]
        case {"tensor": array}:
            return torch.from_numpy(_from_json(array, arrays))
        case {"generator": [origin, state]}:
            generator = np.random.Generator(np.random.PCG64(np.random.SeedSequence(**origin)))
            generator.bit_generator.state = state
            return generator
        case {"dict": items}:
            return dict(_from_json(items, arrays))
        case {"tuple": parts}:
            return tuple(_from_json(parts, arrays))
        case list():
            return [_from_json(part, arrays) for part in value]
    return value
