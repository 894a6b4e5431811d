"""The kind of each predictor column, and blocks of rows as arrays of those kinds."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array, record
from bayeszoo.core.supervised import Table
from bayeszoo.core.threads import blocks
from bayeszoo.estimators import bare, inputs, labels
from bayeszoo.estimators.inputs import Batch, as_label
from bayeszoo.estimators.labels import Coords, Labels

_CELLS_AT_ONCE = 2**18
_ROWS_AT_ONCE = 2**15


class NotAValue(InputError, TypeError):
    """A cell holds a container. scikit-learn's conventions call for a TypeError."""


class Predictors(Batch):
    """A batch whose blocks suit wide tables too. A sparse table is made dense one block at a time."""

    def block_size(self, fitting: bool) -> int:
        """How many rows to take at once, for a fit or for predictions."""
        X, width = self["X"], max(self["X"].shape[1], 1)
        if not sparse.issparse(X) and any(dtype.kind in "OU" for dtype in set(X.dtypes)):
            # Each block pays for matching labels, and in a regression for merging a factor of all the levels.
            return max(min(4 * _CELLS_AT_ONCE // width, _CELLS_AT_ONCE), 4096)
        size = min(max(len(self) // 32, 1024), _ROWS_AT_ONCE, max(8 * _CELLS_AT_ONCE // width, 256))
        return max(size, _CELLS_AT_ONCE // (8 * width))

    def split(self) -> list[Batch]:
        return [self.take(rows) for rows in blocks(len(self), self.block_size(fitting=True))]


class Documents(Predictors):
    """A batch whose sparse table stays sparse."""

    def block_size(self, fitting: bool) -> int:
        """A block of a fit makes a table of all the words' totals, so it is longer."""
        if not sparse.issparse(X := self["X"]):
            return super().block_size(fitting)
        return max(1, len(self) * (128 if fitting else 2) * _CELLS_AT_ONCE // max(X.nnz, 1))

    def take(self, rows: slice | Array) -> Batch:
        if not (isinstance(rows, slice) and sparse.issparse(X := self["X"])):
            return super().take(rows)
        # SciPy would copy the entries, whether it slices or is handed slices.
        starts = X.indptr[rows.start : rows.stop + 1]
        part, entries = (
            sparse.csr_array((len(starts) - 1, X.shape[1]), dtype=X.dtype),
            slice(*starts[[0, -1]]),
        )
        part.indptr, part.indices, part.data = starts - starts[0], X.indices[entries], X.data[entries]
        others = Batch({name: table for name, table in self.tables.items() if name != "X"}).take(rows)
        return Batch({"X": part, **others.tables})


def is_blank_text(column: pd.Series) -> bool:
    """Whether a column is declared as text but holds only gaps, as the first chunk of a stream may."""
    return "str" in str(column.dtype) and bool(column.iloc[:10].isna().all() and column.isna().all())


def kind_of(column: pd.Series) -> str:
    """The kind "categorical" for text and categories, else "number".

    Text that is mostly measurements counts as numbers, so that a stray word in it is an error, not a level.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categorical"
    if column.dtype.kind not in "OU":
        return "number"
    if is_blank_text(column):
        return "categorical"
    if (first := column.iloc[:10_000].dropna()).empty:
        first = column.dropna().iloc[:10_000]
    try:
        values = pd.Series(first.unique(), dtype=object)
    except TypeError:
        raise NotAValue(
            f"Column {column.name!r} holds containers: each argument must be a string or a number."
        ) from None
    numbers = pd.to_numeric(values, errors="coerce").dropna().astype(float)
    if len(numbers) == len(values) and not any(isinstance(value, str) for value in values):
        return "number"
    fractions = (numbers % 1 > 0).any() and len(numbers) > len(values) / 2
    return "number" if fractions or 0.9 * len(values) <= len(numbers) < len(values) else "categorical"


def kinds_of(X: Any) -> tuple[str, ...]:
    """The kind of each column of a DataFrame or a sparse array."""
    if sparse.issparse(X):
        return ("number",) * X.shape[1]
    return tuple(
        "number" if dtype.kind in "biuf" else kind_of(X.iloc[:, j]) for j, dtype in enumerate(X.dtypes)
    )


def word_kinds(X: Any) -> tuple[str, ...]:
    """For a sparse array, "words", or "number" for a measurement that was stacked beside words or indicators.

    A measurement is hardly ever zero, takes five values or more, and is unlike the sparse columns: it has
    fractions where they are whole, or leaves the range 0 to 1 where they keep to it. So the commonest words of
    counts or of tf-idf stay words.
    """
    kinds = ["words"] * X.shape[1]
    if X.dtype.kind not in "iuf":
        return tuple(kinds)
    rows = X[:: max(X.shape[0] // 500, 1)]
    full = np.bincount(rows.indices[rows.data != 0], minlength=X.shape[1]) >= 0.9 * rows.shape[0]
    inside, finite = full[rows.indices], np.isfinite(rows.data)
    fraction, outside = finite & (rows.data != np.rint(rows.data)), (rows.data < 0) | (rows.data > 1)
    unlike = fraction & ~fraction[~inside].any()
    if not (inside.all() or outside[~inside].any()):
        unlike |= outside
    values = pd.Series(rows.data[inside], dtype=float).groupby(rows.indices[inside]).nunique()
    for j in np.intersect1d(rows.indices[inside & unlike], values.index[values >= 5]):
        kinds[j] = "number"
    return tuple(kinds)


def names_of(X: Any) -> Labels:
    """The names of the columns; a sparse array has only positions."""
    return tuple(range(X.shape[1])) if sparse.issparse(X) else tuple(map(as_label, X.columns))


@record("supervised.schema")
class Schema:
    """Each column's name, and its kind: "number" or "real", "categorical", "count" or "words"."""

    names: Labels
    kinds: tuple[str, ...]

    @cached_property
    def places(self) -> dict[str, Array]:
        """The positions of the columns behind each field of a `Table`."""
        kinds = np.array(self.kinds, dtype=str)
        fields = {
            "numbers": ["number", "real"],
            "codes": ["categorical"],
            "counts": ["count"],
            "words": ["words"],
        }
        return {field: np.flatnonzero(np.isin(kinds, accepted)) for field, accepted in fields.items()}

    def named(self, field: str) -> Labels:
        """The names of the columns behind one field of a `Table`."""
        places = self.places[field]
        return self.names if len(places) == len(self.names) else tuple(self.names[j] for j in places)

    @cached_property
    def level_dims(self) -> tuple[str, ...]:
        """A dimension for each categorical column's levels, named as netCDF allows."""
        stems = [str(name).replace("/", "_") for name in self.named("codes")]
        if len(set(stems)) < len(stems):
            stems = [f"{stem}_{j}" for j, stem in enumerate(stems)]
        return tuple(f"{stem}_level" for stem in stems)

    def level_positions(self, old: Coords, new: Coords) -> Array:
        """Where each of the new levels, in one run over all columns, is among the old ones, or -1."""
        parts, start = [np.zeros(0, dtype=np.intp)], 0
        for dim in self.level_dims:
            found = labels.positions(new[dim], old[dim])
            parts.append(np.where(found < 0, -1, found + start))
            start += len(old[dim])
        return np.concatenate(parts)

    def level_slices(self, coords: Coords) -> list[slice]:
        """Each categorical column's part of that run."""
        ends = np.cumsum([0, *(len(coords[dim]) for dim in self.level_dims)]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))

    def without_empty_levels(self, coords: Coords, totals: Array) -> Coords:
        """Only the levels whose total (L,) is above zero. A Categorical may declare others."""
        runs = zip(self.level_dims, self.level_slices(coords), strict=True)
        return coords | {dim: tuple(compress(coords[dim], totals[run] > 0)) for dim, run in runs}

    def read(self, X: Any, known: Coords, gaps: bool = False) -> tuple[Table, Coords, dict[Any, set[Any]]]:
        """The rows of a frame or sparse array with these columns, their levels, and any outside `known`."""
        if sparse.issparse(X) and not len(self.places["words"]):
            X = pd.DataFrame(X.toarray(), columns=self.names, copy=False)

        def part(field: str) -> Any:
            places = self.places[field]
            if len(places) == X.shape[1]:
                return X
            if sparse.issparse(X):
                return pd.DataFrame(X[:, places].toarray(), columns=self.named(field), copy=False)
            return inputs.columns_at(X, places)

        used, length = {field for field, places in self.places.items() if len(places)}, X.shape[0]
        numbers = counts = np.empty((length, 0))
        codes, words = np.empty((length, 0), dtype=np.int32), None
        coords: Coords = {}
        unseen: dict[Any, set[Any]] = {}
        if "numbers" in used:
            numbers = inputs.real(part("numbers"), "X", gaps)
        if "counts" in used:
            counts = inputs.real(part("counts"), "X", gaps)
            bad = (counts < 0) | (counts % 1 > 0)
            inputs.refuse(part("counts"), bad, "X", "a count must be a whole number of 0 or more")
        if "words" in used:
            words = _words(
                X[:, self.places["words"]] if sparse.issparse(X) and len(used) > 1 else part("words")
            )
        if "codes" in used:
            codes, coords, unseen = self._codes(part("codes"), known)
        return Table(numbers, codes, counts, words), coords, unseen

    def read_bare(self, X: dict[str, Any], length: int) -> tuple[Table, Coords] | None:
        """`read` for Arrow columns of labels and unchecked numbers, or None where it takes more than `bare` does."""
        if tuple(X) != self.names or len(self.places["counts"]) or len(self.places["words"]):
            return None
        numbers = bare.table([X[name] for name in self.named("numbers")], length)
        codes, coords, start = np.empty((len(self.level_dims), length), np.int32), {}, 0
        for place, name, dim in zip(codes, self.named("codes"), self.level_dims, strict=True):
            if not (found := bare.encode(X[name])):
                return None
            np.add(found[0], start, out=place, casting="unsafe")
            coords[dim], start = found[1], start + len(found[1])
        return None if numbers is None else (Table(numbers, codes.T, np.empty((length, 0))), coords)

    def _codes(self, frame: pd.DataFrame, known: Coords) -> tuple[Array, Coords, dict[Any, set[Any]]]:
        raw, found = _small_integers(frame) or _factorised(frame)
        coords, unseen, lookup, start, offset = {}, {}, [], 0, 0
        for name, dim, (seen, present), column in zip(
            self.named("codes"), self.level_dims, found, raw.T, strict=True
        ):
            own = tuple(label for label, here in zip(seen, present, strict=True) if here)
            coords[dim] = known.get(dim, own)
            places = labels.positions(seen, coords[dim])
            if (present & (places < 0)).any():
                # A file whose cells are all 1 or 2 is read as numbers, though the fit's also held "3+".
                places = np.where(
                    places < 0, labels.positions(map(str, seen), tuple(map(str, known[dim]))), places
                )
                used = np.unique(column[column >= 0]) - offset
                if len(new := used[places[used] < 0]):
                    unseen[name] = {seen[k] for k in new.tolist()}
            lookup.append(np.where(places < 0, -1, places + start))
            start, offset = start + len(coords[dim]), offset + len(seen)
        return labels.renumbered(raw, np.concatenate(lookup), np.int32), coords, unseen


#: Rows (n, C) of positions in one run of candidate labels; for each column, its candidates and which count.
type _Factorised = tuple[Array, Sequence[tuple[Sequence[Any], Array]]]


def _small_integers(frame: pd.DataFrame) -> _Factorised | None:
    """Whole numbers in a narrow range are their own positions, which saves hashing each column."""
    if not all(isinstance(dtype, np.dtype) and dtype.kind == "i" for dtype in set(frame.dtypes)):
        return None
    values = frame.to_numpy()
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    span = high - low + 1
    if span > 256:
        return None
    raw = values + (np.arange(values.shape[1]) * span - low)
    present = np.zeros((values.shape[1], span), dtype=bool)
    present.ravel()[raw.ravel("K")] = True
    return raw, [(range(low, high + 1), here) for here in present]


def _factorised(frame: pd.DataFrame) -> _Factorised:
    raw, found, start = np.empty(frame.shape[::-1], dtype=np.int32), [], 0
    for place, (_, column) in zip(raw, frame.items(), strict=True):
        codes, seen = labels.encode(column, "X")
        place[:] = codes
        if start:
            np.add(place, start, out=place, where=place >= 0)
        found.append((seen, np.ones(len(seen), dtype=bool)))
        start += len(seen)
    return raw.T, found


def _words(part: Any) -> Any:
    """A canonical sparse array of amounts. A gap is no word."""
    words = part if sparse.issparse(part) else sparse.csr_array(inputs.real(part, "X", gaps=True))
    if words.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold counts of words.")
    words = words.astype(float, copy=not words.has_canonical_format)
    words.sum_duplicates()
    if not (words.data.min(initial=0) >= 0 and words.data.max(initial=0) < 2.0**53):
        words = sparse.csr_array(
            (np.where(np.isnan(words.data), 0, words.data), words.indices, words.indptr), words.shape
        )
        if (bad := (words.data < 0) | (words.data >= 2.0**53)).any():
            entry = int(bad.argmax())
            raise InputError(
                f"Negative values in data, or infinite ones, cannot be counts of words: word {words.indices[entry]} "
                f"has {words.data[entry]}. For measurements, use kinds='real'."
            )
    return words
