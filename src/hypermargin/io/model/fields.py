"""The field types that the schema is written in, and the validation of one object's fields.

A field type is a predicate of a value and a `Scope`. Dimensions have names: the first field that
uses a name binds its size, and every later field of that object must agree.
"""

import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse

type FieldType = Callable[[Any, Scope], bool]
type Dimension = str | int | None
"""A named size, a fixed size, or None for any size."""

_MAX_INTEGER = 2**62


@dataclass
class Scope:
    """The tag and the dimension sizes of one object, and the scopes of earlier objects by id."""

    tag: str
    scopes: Mapping[int, Scope]
    is_complete: bool = True
    """False for an estimator that is not fitted."""
    sizes: dict[str, int] = field(default_factory=dict)

    def bind_size(self, dimension: Dimension, size: int) -> bool:
        """Return whether `size` agrees with `dimension`, which it binds if it is a new name."""
        if isinstance(dimension, str):
            return self.sizes.setdefault(dimension, size) == size
        return dimension in (None, size)


@dataclass(frozen=True)
class Record:
    """One saveable class.

    Attributes
    ----------
    class_path : str
        ``"module:Class"``, relative to the package. Files do not hold it, so it may change.
    fields : mapping of attribute name to field type
        An estimator has all of them or, if it is not fitted, only its `parameters`.
    parameters : str, optional
        An estimator's constructor parameters, separated by spaces. They may hold any saveable
        value, except that those which `fields` also names must have that type once it is fitted.
    optional : mapping of attribute name to field type
    check : callable, optional
        Takes a complete instance, and raises ValueError if its fields are inconsistent.
    """

    class_path: str
    fields: Mapping[str, FieldType] = field(default_factory=dict)
    parameters: str | None = None
    optional: Mapping[str, FieldType] = field(default_factory=dict)
    check: Callable[[Any], None] | None = None

    def validate_state(self, state: Mapping[str, Any], scope: Scope) -> None:
        """Raise ValueError for a missing, unknown or invalid field, and fill in `scope`."""
        parameters = set((self.parameters or "").split())
        if unknown := state.keys() - parameters - self.fields.keys() - self.optional.keys():
            raise ValueError(f"{scope.tag} has the unknown field {min(unknown)[:60]!r}")
        fitted_names = self.fields.keys() - parameters
        scope.is_complete = self.parameters is None or not fitted_names.isdisjoint(state)
        fields = self.fields if scope.is_complete else {}
        if missing := (parameters | fields.keys()) - state.keys():
            raise ValueError(f"{scope.tag} lacks the field {min(missing)!r}")
        for name, is_valid in {**fields, **self.optional}.items():
            if name in state and not is_valid(state[name], scope):
                raise ValueError(f"{scope.tag}.{name} has an invalid type, shape or value")


def match_any(value: Any, scope: Scope) -> bool:
    return True


def match_scalar(value: Any, scope: Scope) -> bool:
    return value is None or np.isscalar(value)


def match_bool(value: Any, scope: Scope) -> bool:
    return isinstance(value, bool | np.bool)


def match_float(value: Any, scope: Scope) -> bool:
    """Match any real number, including NaN and infinity."""
    return isinstance(value, float | np.floating) or (
        isinstance(value, Integral) and abs(int(value)) <= sys.float_info.max
    )


def match_integer(low: float = -_MAX_INTEGER, high: float = _MAX_INTEGER) -> FieldType:
    return lambda value, _: (
        isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high
    )


def match_real(low: float = -math.inf, high: float = math.inf) -> FieldType:
    """Match a finite float from `low` to `high`."""
    return lambda value, _: (
        isinstance(value, float) and math.isfinite(value) and low <= value <= high
    )


def match_size(dimension: str) -> FieldType:
    """Match a positive integer that is the size of `dimension`."""
    return lambda value, scope: (
        match_integer(1)(value, scope) and scope.bind_size(dimension, int(value))
    )


def match_text(pattern: str = "(?s).*") -> FieldType:
    return lambda value, _: isinstance(value, str) and bool(re.fullmatch(pattern, value))


def match_optional(field_type: FieldType) -> FieldType:
    return lambda value, scope: value is None or field_type(value, scope)


def match_union(*field_types: FieldType) -> FieldType:
    return lambda value, scope: any(is_valid(value, scope) for is_valid in field_types)


def match_array(
    dtype: type | None, *shape: Dimension, finite: bool = True, sparse: bool = False
) -> FieldType:
    """Match an array of a native, perhaps abstract `dtype`, or any. `sparse` allows CSR too."""

    def is_valid(value: Any, scope: Scope) -> bool:
        is_sparse = sparse and scipy.sparse.issparse(value)
        return (
            (is_sparse or isinstance(value, np.ndarray))
            and (dtype is None or (np.issubdtype(value.dtype, dtype) and value.dtype.isnative))
            and value.ndim == len(shape)
            and all(map(scope.bind_size, shape, value.shape, strict=True))
            and not (
                finite
                and value.dtype.kind == "f"
                and not np.isfinite(value.data if is_sparse else value).all()
            )
        )

    return is_valid


def match_sorted_array(dtype: type | None, dimension: Dimension, min_size: int = 1) -> FieldType:
    """Match a strictly increasing vector of at least `min_size` numbers or strings."""

    def is_valid(value: Any, scope: Scope) -> bool:
        if not match_array(dtype, dimension)(value, scope) or len(value) < min_size:
            return False
        if value.dtype == object and not (
            _are_instances(value, str) or _are_instances(value, Real | np.bool)
        ):
            return False
        return bool(np.all(value[1:] > value[:-1]))

    return is_valid


def match_sequence(
    container: Any,
    item_type: FieldType,
    dimension: Dimension = None,
    *,
    min_size: int = 0,
    unique: bool = False,
) -> FieldType:
    """Match a list, a tuple or a one-dimensional array, as `container` says."""
    return lambda value, scope: (
        isinstance(value, container)
        and getattr(value, "ndim", 1) == 1
        and len(value) >= min_size
        and scope.bind_size(dimension, len(value))
        and all(item_type(item, scope) for item in value)
        and not (unique and len(set(value)) < len(value))
    )


def match_tuple(*item_types: FieldType) -> FieldType:
    return lambda value, scope: (
        type(value) is tuple
        and len(value) == len(item_types)
        and all(is_valid(item, scope) for is_valid, item in zip(item_types, value, strict=True))
    )


def match_dict(others: FieldType | None = None, **required: FieldType) -> FieldType:
    """Match a dict with the `required` keys, and with further string keys if `others` is given."""
    return lambda value, scope: (
        isinstance(value, dict)
        and _are_instances(value, str)
        and required.keys() <= value.keys()
        and all(
            (is_valid := required.get(key, others)) is not None and is_valid(item, scope)
            for key, item in value.items()
        )
    )


def match_object(tags: str, *shared: str, **renamed: str) -> FieldType:
    """Match a complete object with one of the space-separated `tags`.

    Its `shared` dimensions must agree with those of the same name in this scope, and each key of
    `renamed` with the dimension that the value names.
    """
    links = {name: name for name in shared} | renamed

    def is_valid(value: Any, scope: Scope) -> bool:
        child = scope.scopes.get(id(value))
        return (
            child is not None
            and child.is_complete
            and child.tag in tags.split()
            and all(
                scope.bind_size(links[name], size)
                for name, size in child.sizes.items()
                if name in links
            )
        )

    return is_valid


def match_template(value: Any, scope: Scope) -> bool:
    """Match None or any object: a parameter that holds the estimator to clone."""
    return value is None or id(value) in scope.scopes


def _are_instances(values: Iterable[Any], expected_type: Any) -> bool:
    return all(isinstance(value, expected_type) for value in values)
