"""Turn a model's options and state into JSON plus flat arrays, and back, without pickle."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo.core.errors import InputError
from bayeszoo.core.records import RECORDS, Array

_PLAIN = (str, int, float, bool)
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


class Encoder:
    """Numeric arrays are appended to one pool for each dtype, unless the file has them under a name already."""

    def __init__(self, named: Mapping[str, Array]) -> None:
        self._names = {id(array): name for name, array in named.items()}
        self._pools: dict[str, list[Array]] = defaultdict(list)
        self._sizes: dict[str, int] = defaultdict(int)

    def pools(self) -> dict[str, Array]:
        """All arrays so far, end to end, by dtype."""
        return {dtype: np.concatenate(parts) for dtype, parts in self._pools.items()}

    def _array(self, array: Array) -> dict[str, Any]:
        if id(array) in self._names:
            return {"named": self._names[id(array)]}
        if array.dtype.kind not in "biuf":
            return {"objects": [self.encode(array.ravel().tolist()), array.shape, array.dtype.str]}
        dtype = array.dtype.name
        self._pools[dtype].append(array.ravel())
        self._sizes[dtype] += array.size
        return {"array": [dtype, self._sizes[dtype] - array.size, array.shape]}

    def encode(self, value: Any) -> Any:
        """A value that JSON can hold. A type that JSON lacks becomes an object with one key."""
        match value:
            case np.generic():
                return self.encode(value.item())
            case None | bool() | int() | float() | str():
                return value
            case np.ndarray():
                return self._array(value)
            case list() | range():
                return [item if type(item) in _PLAIN else self.encode(item) for item in value]
            case tuple() | set() | frozenset():
                kind = next(name for name, cls in _COLLECTIONS.items() if isinstance(value, cls))
                return {kind: self.encode(list(value))}
            case Mapping():
                return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
            case pd.Index():
                return {"index": self.encode([value.tolist(), list(value.names)])}
            case pd.Series():
                return {"series": self.encode([value.to_numpy(), value.index, value.name])}
            case pd.DataFrame():
                return {
                    "frame": self.encode(
                        [[c.to_numpy() for _, c in value.items()], value.index, value.columns]
                    )
                }
            case os.PathLike():
                return os.fspath(value)
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            return {"sparse": self.encode([rows.data, rows.indices, rows.indptr, rows.shape])}
        if hasattr(value, "edges") and not hasattr(value, "record_tag"):  # A NetworkX graph.
            # A directed one goes by child, which keeps the order of each node's parents.
            return self.encode(list(getattr(value, "in_edges", value.edges)))
        if hasattr(value, "record_tag"):
            fields = {
                field.name: self.encode(getattr(value, field.name)) for field in dataclasses.fields(value)
            }
            return {"record": [value.record_tag, fields]}
        raise InputError(
            f"A {type(value).__name__} cannot be saved: use numbers, text, arrays and tables as options."
        )


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Undoes `Encoder`, given the file's named arrays and its pools."""

    named: Mapping[str, Array]
    pools: Mapping[str, Array]

    def decode(self, value: Any) -> Any:
        """The value that was encoded."""
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "record":
            tag, fields = content
            return RECORDS[tag](**{name: self.decode(item) for name, item in fields.items()})
        match kind, self.decode(content):
            case "named", name:
                return self.named[name]
            case "array", [dtype, start, shape]:
                return self.pools[dtype][start : start + int(np.prod(shape))].reshape(shape)
            case "objects", [items, shape, dtype]:
                return np.fromiter(items, dtype=object, count=len(items)).astype(dtype).reshape(shape)
            case "dict", pairs:
                return dict(pairs)
            case "index", [items, names]:
                if len(names) > 1:
                    return pd.MultiIndex.from_tuples(items, names=names)
                return pd.Index(items, name=names[0], tupleize_cols=False)
            case "series", [items, index, name]:
                return pd.Series(items, index, name=name)
            case "frame", [items, index, columns]:
                return pd.DataFrame(dict(enumerate(items)), index).set_axis(columns, axis=1)
            case "sparse", [data, indices, pointers, shape]:
                return sparse.csr_array((data, indices, pointers), shape)
            case _, items:
                return _COLLECTIONS[kind](items)
