"""Probability on labelled tables: the sum rule, the product rule, conditioning and Bayes' rule."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

from bayeszoo.core.errors import InputError, nearest
from bayeszoo.core.records import Array, record

#: The most entries that one table may have: 800 MB.
MAX_TABLE_SIZE = 100_000_000
#: NumPy allows 64 axes, and draws of a table need a few of their own.
MAX_AXES = 60
_SHOWN = 32

type States = dict[Hashable, tuple[Hashable, ...]]


def spelling(label: object) -> str:
    """The name by which a label is matched: True is "True" and never 1, while 1.0 and "1" are both 1."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


class Labels(dict[str, int]):
    """The position of each label. `what` completes "'x' is not ...", as in "a state of 'smoke'"."""

    def __init__(self, labels: Iterable[Hashable], what: str) -> None:
        self.what = what
        for position, label in enumerate(labels):
            if self.setdefault(label if type(label) is str else spelling(label), position) != position:
                raise InputError(f"{label!r} is listed twice as {what}. Give each a name of its own.")

    def __getitem__(self, label: Any) -> int:
        name = label if type(label) is str else spelling(label)
        if (position := self.get(name)) is not None:
            return position
        # Spreadsheets and pandas change the case of these words as they please.
        if name.lower() in ("true", "false", "yes", "no"):
            alike = [position for known, position in self.items() if known.lower() == name.lower()]
            if len(alike) == 1:
                return alike[0]
        raise InputError(f"{label!r} is not {self.what}. {nearest(name, self)}")


def as_list(labels: Any) -> list[Any]:
    """One label, several or None, as a list."""
    if labels is None:
        return []
    return list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]


def require_table_room(what: str, shape: Sequence[int]) -> None:
    """Refuse a table past the limit, before it is allocated."""
    if (size := prod(shape)) > MAX_TABLE_SIZE or len(shape) > MAX_AXES:
        raise InputError(
            f"{what} would hold {size:,} entries ({size * 8 // 10**6:,} MB). A table may have "
            f"{MAX_TABLE_SIZE:,} entries and {MAX_AXES} variables. Use fewer variables or states."
        )


@record("factor")
class Factor:
    """A table of non-negative numbers with one named axis for each variable.

    states: each variable's states, in the order of the axes.
    values: shaped (number of states of the first variable, ... of the second, ...).

    `a * b` is the product rule, `sum_out` and `marginal` the sum rule. Axes are matched by name, and
    states by label. A conditional table P(B | A) is a factor over both that sums to 1 along B.

    >>> ill = Factor({"ill": ["yes", "no"]}, [0.01, 0.99])
    >>> test = Factor({"ill": ["yes", "no"], "test": ["+", "-"]}, [[0.9, 0.1], [0.05, 0.95]])
    >>> round(ill.posterior(test, {"test": "+"})["yes"], 4)
    0.1538
    """

    states: States
    values: Array

    def __post_init__(self) -> None:
        if not isinstance(self.states, Mapping):
            raise InputError(
                "A factor's first argument maps each variable to its states, as in {'a': [0, 1]}."
            )
        states = {variable: tuple(as_list(labels)) for variable, labels in self.states.items()}
        shape = tuple(map(len, states.values()))
        try:
            values = np.array(self.values, dtype=float, order="C")
        except (TypeError, ValueError):
            raise InputError(f"The table over {list(states)} must be numbers in the shape {shape}.") from None
        if values.shape != shape or not values.size:
            raise InputError(
                f"The table over {list(states)} has the shape {values.shape}, but their states need {shape}, "
                "with at least one state each."
            )
        if not (values.min() >= 0 and values.max() < np.inf):
            raise InputError(f"The table over {list(states)} must hold finite numbers of at least 0.")
        for variable, labels in states.items():
            Labels(labels, f"a state of {variable!r}")
        values.flags.writeable = False
        self.__dict__.update(states=states, values=values)

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The variables, in the order of the axes."""
        return tuple(self.states)

    def _names(self, variables: Any) -> list[Hashable]:
        known = Labels(self.states, "a variable of this table")
        return [self.variables[known[variable]] for variable in as_list(variables)]

    def aligned(self, states: Mapping[Hashable, Sequence[Hashable]]) -> Array:
        """The values with axes and states in the order of `states`; a variable absent here gets length 1."""
        values = self.values
        for axis, (variable, own) in enumerate(self.states.items()):
            if own != tuple(wanted := states[variable]):
                if set(map(spelling, own)) != set(map(spelling, wanted)):
                    raise InputError(
                        f"{variable!r} has the states {own} in one table and {wanted} in another."
                    )
                positions = Labels(own, f"a state of {variable!r}")
                values = values.take([positions[state] for state in wanted], axis)
        values = values.transpose([self.variables.index(v) for v in states if v in self.states])
        return values.reshape([len(labels) if v in self.states else 1 for v, labels in states.items()])

    def __mul__(self, other: "Factor") -> "Factor":
        """The product rule: P(A, B) = P(A) * P(B | A)."""
        if not isinstance(other, Factor):
            return NotImplemented
        states = self.states | {v: labels for v, labels in other.states.items() if v not in self.states}
        require_table_room("The product", [len(labels) for labels in states.values()])
        return Factor(states, self.aligned(states) * other.aligned(states))

    def marginal(self, variables: Any) -> "Factor":
        """The sum rule: keep one variable or several, in the order given, and sum over the others."""
        kept = self._names(variables)
        rest = {v: labels for v, labels in self.states.items() if v not in kept}
        states = {v: self.states[v] for v in kept}
        return Factor(states, self.aligned(rest | states).sum(axis=tuple(range(len(rest)))))

    def sum_out(self, variables: Any) -> "Factor":
        """The sum rule: P(A) = sum over B of P(A, B)."""
        dropped = self._names(variables)
        return self.marginal([v for v in self.states if v not in dropped])

    def reduce(self, evidence: Mapping[Any, Any]) -> "Factor":
        """The slice at the given states, not rescaled: P(A, B = b)."""
        fixed = dict(zip(self._names(evidence), evidence.values(), strict=True))
        where = [
            Labels(labels, f"a state of {v!r}")[fixed[v]] if v in fixed else slice(None)
            for v, labels in self.states.items()
        ]
        return Factor({v: s for v, s in self.states.items() if v not in fixed}, self.values[tuple(where)])

    def conditional(self, given: Any) -> "Factor":
        """P(the other variables | given), over the same axes."""
        kept = self._names(given)
        axes = tuple(axis for axis, v in enumerate(self.states) if v not in kept)
        peak = self.values.max(axis=axes, keepdims=True)
        if not peak.all():
            cell = np.unravel_index(peak.argmin(), peak.shape)
            where = {v: s[i] for (v, s), i in zip(self.states.items(), cell, strict=True) if v in kept}
            raise InputError(f"Cannot condition on {where or 'an event'} of probability 0.")
        scaled = self.values / peak
        return Factor(self.states, scaled / scaled.sum(axis=axes, keepdims=True))

    def normalize(self) -> "Factor":
        """The table scaled to sum to 1."""
        return self.conditional(())

    def condition(self, evidence: Mapping[Any, Any]) -> "Factor":
        """P(the other variables | evidence), where evidence maps variables to states."""
        part = self.reduce(evidence)
        if not part.values.any():
            raise InputError(f"The evidence {dict(evidence)} is impossible: it has probability 0.")
        return part.normalize()

    def posterior(self, likelihood: "Factor", evidence: Mapping[Any, Any]) -> "Factor":
        """Bayes' rule, with this table as the prior P(A) and a likelihood P(B | A): P(A | B = b)."""
        joint = (self * likelihood).condition(evidence)
        return joint.marginal([v for v in self.states if v in joint.states])

    def _evaluate(self, function: Callable[..., float] | None) -> tuple[Array, Array]:
        weights = self.normalize().values.ravel()
        cells = [cell for cell, p in zip(product(*self.states.values()), weights, strict=True) if p]
        if function is not None:
            return weights[weights > 0], np.array([function(*cell) for cell in cells], dtype=float)
        try:
            return weights[weights > 0], np.array([float(state) for (state,) in cells])  # type: ignore[arg-type]
        except (TypeError, ValueError):
            raise InputError(
                f"Pass a function from the states of {list(self.states)} to a number. "
                "Only a single variable with numeric states can do without one."
            ) from None

    def expectation(self, function: Callable[..., float] | None = None) -> float:
        """E[f] under the normalised table. f takes one state per variable, in the order of the axes."""
        weights, results = self._evaluate(function)
        return float(weights @ results)

    def variance(self, function: Callable[..., float] | None = None) -> float:
        """E[(f - E[f])^2], with f as for `expectation`."""
        weights, results = self._evaluate(function)
        return float(weights @ (results - weights @ results) ** 2)

    def __getitem__(self, states: Any) -> float:
        """One entry, by a state for each variable in the order of the axes."""
        cell = states if isinstance(states, tuple) else (states,)
        if len(cell) != len(self.states):
            raise InputError(f"Give one state for each of {list(self.states)}, not {states!r}.")
        return float(self.reduce(dict(zip(self.states, cell, strict=True))).values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __str__(self) -> str:
        """A line for each of the first entries."""
        cells = islice(zip(product(*self.states.values()), self.values.flat, strict=True), _SHOWN)
        rows = [[*map(str, self.states), ""], *([*map(str, cell), f"{value:.6g}"] for cell, value in cells)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(
            lines + [f"... and {self.values.size - _SHOWN:,} more"] * (self.values.size > _SHOWN)
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def to_dict(self) -> dict[Any, float]:
        """The entries by state, or by tuple of states where there are several variables."""
        cells = product(*self.states.values()) if len(self.states) != 1 else next(iter(self.states.values()))
        return dict(zip(cells, self.values.ravel().tolist(), strict=True))
