"""Labels of groups, categories and classes: their numbering, and its union over parts of the data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.core.counts import look_up
from bayeszoo.core.errors import InputError, nearest
from bayeszoo.core.options import require_cells
from bayeszoo.core.records import Array
from bayeszoo.estimators.inputs import as_label, refuse
from bayeszoo.io.table.spellings import numbered

#: Text, whole numbers, floats or booleans.
type Labels = tuple[Any, ...]
#: The labels along each named dimension.
type Coords = dict[str, Labels]

#: So many rows usually show every label.
_GLANCE = 4096


def ordered(labels: Iterable[Any]) -> Labels:
    """Numbers by size, then text, so that the order of the rows never matters."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def positions(labels: Iterable[Any], among: Labels) -> Array:
    """Where each label is in another list of labels, or -1."""
    place = {label: i for i, label in enumerate(among)}
    return np.fromiter((place.get(label, -1) for label in labels), dtype=np.intp)


def renumbered(codes: Array, places: Array, dtype: type = np.intp) -> Array:
    """`places[codes]`, where a gap stays -1. If no number changes, these may be the codes themselves."""
    if np.array_equal(places, np.arange(len(places))):
        return codes.astype(dtype, copy=False)
    return look_up(np.append(places, -1).astype(dtype), codes)


def used(codes: Array, labels: Labels, kept: Sequence[int] = ()) -> tuple[Array, Labels]:
    """Label numbers (-1 for a gap) and labels, without the labels that no row has, unless those are `kept`."""
    seen = np.zeros(len(labels) + 1, dtype=bool)
    seen[list(kept)] = True
    for some in (codes[:_GLANCE], codes):
        seen[some] = True
        if seen[:-1].all():
            return codes, labels
    return renumbered(codes, seen[:-1].cumsum() - 1), tuple(compress(labels, seen))


def _listed(found: pd.Index) -> list[Any]:
    plain = found.dtype.kind in "biu" or isinstance(found.dtype, pd.StringDtype)
    return found.tolist() if plain else [as_label(label) for label in found.tolist()]


def _from_dictionary(column: Any) -> tuple[Array, Labels]:
    cells = numbered(column)
    codes = (cells.indices.fill_null(-1) if cells.null_count else cells.indices).to_numpy()
    return used(codes, tuple(map(as_label, cells.dictionary.to_pylist())))


def _factorised(column: pd.Series) -> tuple[Array, Sequence[Any]]:
    """`pd.factorize`. Text that Arrow has numbered already, as Parquet stores it, is not hashed again."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(), _listed(column.cat.categories)
    if str(column.dtype).startswith("dictionary"):
        return _from_dictionary(column.array.__arrow_array__())
    codes, found = pd.factorize(column)
    return codes, _listed(found)


def encode_arrow(column: Any) -> tuple[Array, Labels]:
    """`encode` for an Arrow column."""
    codes, seen = _from_dictionary(column)
    return renumbered(codes, positions(seen, labels := ordered(set(seen)))), labels


def encode(column: pd.Series, name: str, known: Labels | None = None) -> tuple[Array, Labels]:
    """Each row's label number (-1 for a gap), and the labels. A Categorical keeps its categories and order.

    With `known` labels, any other is an error.
    """
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    codes, seen = _factorised(column)
    labels = known if known is not None else tuple(seen) if declared else ordered(set(seen))
    places = positions(seen, labels)
    if known is not None and (places < 0).any():  # A file's 1 and 2 are numbers, though the fit's held "3+".
        places = np.where(places < 0, positions(map(str, seen), tuple(map(str, known))), places)
    numbers = renumbered(codes, places)
    if known is not None and (places < 0).any() and (unseen := (numbers < 0) & (codes >= 0)).any():
        advice = nearest(seen[codes[np.argmax(unseen)]], known).removesuffix(".")
        refuse(column, unseen, name, f"the fit had no such label. {advice}")
    return numbers, labels


def union(first: Labels, second: Labels) -> Labels:
    """Both sets of labels: sorted, unless one holds them all in an order of its own."""
    if first == second:
        return first
    both = {*first, *second}
    return first if len(both) == len(first) else second if len(both) == len(second) else ordered(both)


def merge_coords(first: Coords, second: Coords) -> Coords:
    """The union of the labels along each dimension."""
    if ("group" in first) != ("group" in second):
        raise InputError("Give groups in every call to partial_fit, or in none.")
    return {dim: union(first.get(dim, ()), second.get(dim, ())) for dim in first | second}


def widen[S](statistics: S, old: Coords, new: Coords) -> S:
    """Statistics under a larger set of labels, with zeros for the added ones.

    The record's `axes` names the leading dimensions of each field; None skips one.
    """
    changed = {}
    for field, dims in statistics.axes.items():  # type: ignore[attr-defined]
        array = getattr(statistics, field)
        for axis, dim in enumerate(dims):
            if dim in old and old[dim] != new[dim]:
                shape = (*array.shape[:axis], len(new[dim]), *array.shape[axis + 1 :])
                require_cells(
                    int(np.prod(shape)), f"{len(new[dim]):,} labels for {dim}", "Is that column an ID?"
                )
                wider = np.zeros(shape, array.dtype)
                wider[(slice(None),) * axis + (positions(old[dim], new[dim]),)] = array
                array = wider
        changed[field] = array
    return replace(statistics, **changed)  # type: ignore[type-var]
