"""Single edits of a model file that keep its checksums valid."""

import copy
import io
import json
import zipfile

import numpy as np

DELETE = object()
NON_FINITE = [{"float": "nan"}, {"float": "inf"}]
OTHER_TYPES = [None, True, 1, 1.5, "text", [], {"tuple": []}, {"dict": []}, {"array": 0}]


def read_archive(path):
    """Return a model file's manifest, and its arrays by entry name."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in names}
        return json.loads(archive.read("model.json")), arrays


def write_archive(path, manifest, arrays):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(manifest))
        for name, array in arrays.items():
            with archive.open(name, "w") as stream:
                np.save(stream, array)


def walk_tree(node, keys=()):
    """Yield the keys that lead to each JSON value below `node`, with that value."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield (*keys, key), child
            yield from walk_tree(child, (*keys, key))


def replace_value(manifest, keys, value):
    """Return a copy of `manifest` with `value` at `keys`, or without that entry for DELETE."""
    key, *rest = keys
    result = copy.copy(manifest)
    if rest:
        result[key] = replace_value(manifest[key], rest, value)
    elif value is DELETE:
        del result[key]
    else:
        result[key] = value
    return result


def list_value_mutations(value, peers):
    """Return replacements for a JSON `value`. `peers` are other values that the file holds."""
    replacements = [DELETE, *OTHER_TYPES, *peers]
    match value:
        case bool():
            replacements.append(not value)
        case int():
            replacements += [0, -1, value - 1, value + 1, 3 * value, 2**40, 2**70]
        case float():
            replacements += [0.0, -value, 1e-300, 1e300, *NON_FINITE]
        case [first, *_]:
            replacements += [[*value, first], value[::-1], [first] * len(value)]
    return replacements


def list_array_mutations(array):
    arrays = [array[None], array.ravel()[:0], array.astype(str), np.asfortranarray(array)]
    for axis, size in enumerate(array.shape):
        arrays += [array.take(range(count), axis) for count in {0, min(size, 1), max(size - 1, 0)}]
        arrays += [np.concatenate([array, array], axis), np.flip(array, axis)]
    if array.dtype.kind in "bif":
        arrays += [array.astype(dtype) for dtype in ("?", "u1", "i4", "f2", "f4", ">f8", ">i8")]
        arrays += [np.zeros_like(array), np.ones_like(array)]
    if array.dtype.kind in "if" and array.size:
        is_float = array.dtype.kind == "f"
        arrays += [-array, array + 1]
        for index in (0, -1):
            for extreme in (np.nan, np.inf, 1e30, -1e30) if is_float else (-1, 2**30):
                arrays.append(array.copy())
                arrays[-1].flat[index] = extreme
    return arrays


def list_mutations(manifest, arrays, rng):
    """Return (keys, replacement) pairs. The only key of an array is its entry name."""
    nodes = list(walk_tree(manifest["model"], ("model",)))
    objects = [value for _, value in nodes if isinstance(value, dict) and "object" in value]
    strings = [value for _, value in nodes if isinstance(value, str)]
    mutations = []
    for keys, value in nodes:
        pool = strings if isinstance(value, str) else objects if isinstance(value, dict) else []
        peers = [pool[index] for index in rng.integers(len(pool), size=3)] if pool else []
        mutations += [(keys, replacement) for replacement in list_value_mutations(value, peers)]
    with np.errstate(all="ignore"):
        for name, array in arrays.items():
            mutations += [((name,), replacement) for replacement in list_array_mutations(array)]
    return mutations


def write_mutation(path, manifest, arrays, keys, replacement):
    if keys[0] in arrays:
        write_archive(path, manifest, arrays | {keys[0]: replacement})
    else:
        write_archive(path, replace_value(manifest, keys, replacement), arrays)
