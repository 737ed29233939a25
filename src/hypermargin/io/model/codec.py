"""Conversion between models and JSON values with separate arrays, validated by the schema."""

import math
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from hypermargin.core.errors import InputError
from hypermargin.io.model.fields import Scope
from hypermargin.io.model.schema import SCHEMA

ARRAY_KINDS = "biufUSMm"
"""The NumPy dtype kinds that hold no Python objects."""

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"),
    *("LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
    *("PredefinedSplit", "TimeSeriesSplit", "RepeatedKFold", "RepeatedStratifiedKFold"),
)


class _ObjectValidator:
    """Validates the objects of one model, each after the objects that it holds."""

    def __init__(self) -> None:
        self._scopes: dict[int, Scope] = {}
        self._instances: list[Any] = []  # keeps the ids in `_scopes` unique

    def validate_object(self, tag: str, state: dict[str, Any], build: Callable[[], Any]) -> Any:
        """Validate `state`, then the instance that `build` returns, and return that instance."""
        record, scope = SCHEMA[tag], Scope(tag, self._scopes)
        record.validate_state(state, scope)
        instance = build()
        if record.check and scope.is_complete:
            try:
                record.check(instance)
            except ValueError as error:
                raise ValueError(f"{tag} is inconsistent: {error}") from None
        self._scopes[id(instance)] = scope
        self._instances.append(instance)
        return instance


class ValueEncoder:
    """Encodes a model as JSON values, and collects its arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._array_indices: dict[int, int] = {}
        self._tags = {f"hypermargin.{record.class_path}": tag for tag, record in SCHEMA.items()}
        self._validator = _ObjectValidator()

    def encode(self, value: Any, location: str) -> Any:
        """Return the JSON for `value`. Errors name it by `location`, such as ``SVC.kernel``."""
        if isinstance(value, np.generic) and value.dtype.kind in ARRAY_KINDS:
            item = str(value) if value.dtype.kind in "Mm" else value.item()
            return {"scalar": self.encode(item, location), "dtype": value.dtype.str}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
            return self._encode_array(value, location)
        if tag := self._tags.get(f"{type(value).__module__}:{type(value).__qualname__}"):
            return self._encode_object(tag, value, location)
        if isinstance(value, dict):
            pairs = ([key, item] for key, item in value.items())
            return {"dict": [self.encode(pair, f"{location}[{pair[0]!r}]") for pair in pairs]}
        if isinstance(value, list | range):
            return [self.encode(item, location) for item in value]
        if type(value) in _COLLECTIONS.values():
            return {type(value).__name__: self.encode(list(value), location)}
        return self._encode_third_party(value, location)

    def _encode_object(self, tag: str, instance: Any, location: str) -> dict[str, Any]:
        state = (
            instance._asdict() if hasattr(instance, "_asdict") else instance.__getstate__() or {}
        )
        encoded = self._encode_state(state, location)
        try:
            self._validator.validate_object(tag, state, lambda: instance)
        except ValueError as error:
            raise InputError(
                f"{location} cannot be saved: {error}. A model file holds only the parameters "
                "and what fit computed. Fit the model again, or store it with joblib."
            ) from error
        return {"object": tag, "state": encoded}

    def _encode_state(self, state: dict[str, Any], location: str) -> dict[str, Any]:
        return {name: self.encode(item, f"{location}.{name}") for name, item in state.items()}

    def _encode_array(self, array: np.ndarray, location: str) -> dict[str, Any]:
        if array.dtype.kind in "OT":
            return {"items": self.encode(list(array.flat), location), "shape": list(array.shape)}
        if array.dtype.kind not in ARRAY_KINDS:
            raise InputError(f"{location} is an array of {array.dtype}, which cannot be saved.")
        if id(array) not in self._array_indices:  # a shared array is stored once
            self._array_indices[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._array_indices[id(array)]}

    def _encode_third_party(self, value: Any, location: str) -> dict[str, Any]:
        """Encode the few objects of other libraries that the estimators take or expose."""
        name, module = type(value).__name__, type(value).__module__
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state(legacy=False), location)}
        if isinstance(value, np.random.Generator):
            return {"generator": self.encode(value.bit_generator.state, location)}
        if module.startswith("scipy.sparse") and name in ("csr_matrix", "csr_array"):
            components = [value.data, value.indices, value.indptr]
            return {name: self.encode(components, location), "shape": list(map(int, value.shape))}
        if module.startswith("sklearn.model_selection") and name in _SPLITTERS:
            state = {key: item for key, item in vars(value).items() if not isinstance(item, type)}
            return {"splitter": name, "state": self._encode_state(state, location)}
        raise InputError(
            f"{location} is a {module}.{name}, which a model file cannot hold: it takes "
            "hypermargin's own estimators and plain values, and no code. Use one of those, or "
            "store this model with joblib."
        )


class ValueDecoder:
    """Rebuilds what `ValueEncoder` encoded. `read_array` returns the array at an index."""

    def __init__(self, read_array: Callable[[int], np.ndarray]) -> None:
        self._read_array = read_array
        self._validator = _ObjectValidator()

    def decode(self, node: Any) -> Any:
        """Return the value of the JSON `node`, or raise ValueError if it is invalid."""
        match node:
            case None | bool() | int() | float() | str():
                return node
            case np.ndarray():  # from a migration
                return node
            case list():
                return [self.decode(item) for item in node]
            case {"array": int(index)}:
                return self._read_array(index)
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"scalar": item, "dtype": str(dtype)} if np.dtype(dtype).kind in ARRAY_KINDS:
                return _build_scalar(self.decode(item), np.dtype(dtype))
            case {"items": list(items), "shape": list(shape)}:
                return np.fromiter(self.decode(items), object, len(items)).reshape(shape)
            case {"dict": list(pairs)}:
                return dict(self.decode(pairs))
            case {"object": str(tag), "state": dict(state)}:
                return self._decode_object(tag, state)
            case {"splitter": str(name), "state": dict(state)} if name in _SPLITTERS:
                return _build_splitter(name, self._decode_state(state))
            case {"random_state": state}:
                return np.random.RandomState(_build_bit_generator(self.decode(state)))
            case {"generator": state}:
                return np.random.Generator(_build_bit_generator(self.decode(state)))
            case {"csr_matrix": list(components), "shape": list(shape)}:
                return _build_sparse(scipy.sparse.csr_matrix, self.decode(components), shape)
            case {"csr_array": list(components), "shape": list(shape)}:
                return _build_sparse(scipy.sparse.csr_array, self.decode(components), shape)
            case dict() if len(node) == 1 and node.keys() <= _COLLECTIONS.keys():
                ((name, items),) = node.items()
                return _COLLECTIONS[name](self.decode(items))
        raise ValueError(f"it holds a value of unknown type, {str(node)[:60]}")

    def _decode_object(self, tag: str, encoded: dict[str, Any]) -> Any:
        if tag not in SCHEMA:
            raise ValueError(f"it holds the unknown tag {tag[:60]!r}")
        cls = pkgutil.resolve_name(f"hypermargin.{SCHEMA[tag].class_path}")
        state = self._decode_state(encoded)
        return self._validator.validate_object(tag, state, lambda: _build_instance(cls, state))

    def _decode_state(self, state: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(item) for name, item in state.items()}


def _build_scalar(item: Any, dtype: np.dtype) -> Any:
    if not isinstance(item, int | float | str):
        raise ValueError("a scalar holds several values")
    # A string dtype's declared length must not determine an allocation.
    return np.array(item, dtype.kind if dtype.kind in "US" else dtype)[()]


def _build_instance(cls: Any, state: dict[str, Any]) -> Any:
    """Create an instance without calling its constructor."""
    if issubclass(cls, tuple):
        return cls(**state)
    instance = object.__new__(cls)
    vars(instance).update(state)
    return instance


def _build_splitter(name: str, state: dict[str, Any]) -> Any:
    from sklearn import model_selection

    cls = getattr(model_selection, name)
    for key in state:
        if key.startswith("__") or callable(getattr(cls, key, None)):
            raise ValueError(f"it would replace {name}.{key}")
    if name.startswith("Repeated"):  # these hold the class of the splitter that they repeat
        state["cv"] = getattr(model_selection, name.removeprefix("Repeated"))
    return _build_instance(cls, state)


def _build_bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError("it holds an unknown random generator")
    generator = getattr(np.random, state["bit_generator"])()
    generator.state = state
    return generator


def _build_sparse(cls: Any, components: list[np.ndarray], shape: list[int]) -> Any:
    matrix = cls(tuple(components), shape=tuple(shape))
    matrix.check_format(full_check=True)
    # SciPy skips this check for a matrix whose last row pointer is 0.
    if np.any(matrix.indptr[1:] < matrix.indptr[:-1]):
        raise ValueError("a sparse matrix has decreasing row pointers")
    return matrix
