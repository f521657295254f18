"""An env's `state_dict()` to and from bytes. Nothing is pickled, so that loading runs no code."""

import importlib
import io
import json
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dqnctl.errors import InputError

COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "bytes": bytes}


def encode(state: Any) -> NDArray[np.uint8]:
    """A line of JSON with the structure, and then each array in NumPy's own format."""
    arrays = io.BytesIO()
    structure = json.dumps(_structure(state, arrays)).encode()
    return np.frombuffer(bytearray(structure + b"\n" + arrays.getvalue()), np.uint8)


def decode(encoded: NDArray[np.uint8]) -> Any:
    file = io.BytesIO(encoded.tobytes())
    return _value(json.loads(file.readline()), file)


def _structure(value: Any, arrays: io.BytesIO) -> Any:
    """A plain value stands for itself. All else becomes a list that begins with its kind."""
    is_tensor = type(value).__module__ == "torch" and hasattr(value, "numpy")
    if is_tensor or (isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject):
        np.save(arrays, value.numpy(force=True) if is_tensor else value, allow_pickle=False)
        return ["tensor" if is_tensor else "array" if isinstance(value, np.ndarray) else "scalar"]
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Mapping):
        return ["dict", *(_structure(item, arrays) for item in value.items())]
    if isinstance(value, deque):
        return ["deque", value.maxlen, *(_structure(item, arrays) for item in value)]
    for name, kind in COLLECTIONS.items():
        if isinstance(value, kind):
            return [name, *(_structure(item, arrays) for item in value)]
    raise InputError(f"The env's state_dict() holds a {type(value).__name__}. Give only arrays and plain values.")


def _value(structure: Any, arrays: io.BytesIO) -> Any:
    if not isinstance(structure, list):
        return structure
    kind, items = structure[0], [_value(item, arrays) for item in structure[1:]]
    match kind:
        case "array":
            return np.load(arrays)
        case "scalar":
            return np.load(arrays)[()]
        case "tensor":
            return importlib.import_module("torch").from_numpy(np.load(arrays))
        case "dict":
            return dict(items)
        case "deque":
            return deque(items[1:], items[0])
    return COLLECTIONS[kind](items)
