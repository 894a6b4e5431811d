"""What a formula must know of all the rows, gathered part by part in constant memory.

formulaic takes a transform's state from the first rows that it sees, unless it is handed one. `center`, `scale`,
`standardize` and `poly` are handed theirs, from sums of powers. Levels and the ends of a spline come from a few
telling rows. Knots at quantiles need the whole column.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.code import format_expr
from scipy.linalg import pascal

from bayeszoo.core.design import triangle
from bayeszoo.core.records import Array
from bayeszoo.estimators import inputs
from bayeszoo.estimators.design.formula import STATEFUL, Formula, calls_in, evaluate, explained, syntax_tree
from bayeszoo.estimators.inputs import Batch
from bayeszoo.io.table.parquet import joined

#: Beyond this degree, sums of powers lose the digits that formulaic's recurrence keeps.
_HIGHEST_DEGREE = 10


@dataclass(frozen=True)
class _Powers:
    """The triangular `root` (d + 1, d + 1) of the products of 1, t, ..., t^d, where t is a value less the `mean`."""

    count: int
    mean: float
    root: Array

    @classmethod
    def of(cls, values: Array, degree: int) -> "_Powers":
        root = triangle(np.vander(values - (mean := values.mean()), degree + 1, increasing=True))
        return cls(len(values), mean, np.pad(root, ((0, degree + 1 - len(root)), (0, 0))))

    def _about(self, origin: float) -> Array:
        """The binomial theorem moves the powers to another origin."""
        k = np.arange(len(self.root))
        return self.root @ (pascal(len(k), "upper", False) * (self.mean - origin) ** abs(k - k[:, None]))

    def merge(self, other: "_Powers") -> "_Powers":
        count = self.count + other.count
        mean = self.mean + (other.mean - self.mean) * other.count / count
        return _Powers(count, mean, triangle(np.vstack([self._about(mean), other._about(mean)])))

    def state(self, transform: str) -> dict[str, Any]:
        """As formulaic keeps it. A polynomial's recurrence follows from the root (Golub and Welsch)."""
        pivots = self.root.diagonal()
        alpha = self.mean + np.diff(self.root.diagonal(1) / pivots[:-1], prepend=0)
        if transform == "poly":
            return {"alpha": dict(enumerate(alpha)), "norms2": dict(enumerate(pivots**2))}
        sd = abs(pivots[1]) / np.sqrt(self.count - (transform == "scale"))
        return {"center": alpha[0], "scale": None if transform == "center" else sd}


@dataclass(frozen=True)
class _Call:
    """A stateful `transform` of an `argument`, which is code over the `aliases` of columns on one `side`.

    Its state follows from powers up to `degree`; if that is 0, from the argument's range; if None, from neither.
    """

    transform: str
    argument: str
    aliases: dict[str, str]
    side: str
    degree: int | None

    def values(self, sides: dict[str, pd.DataFrame]) -> Array:
        frame = sides[self.side]
        renamed = {alias: frame[name] for alias, name in self.aliases.items()}
        found = evaluate(self.argument, dict(frame.items()) | renamed, {})
        return inputs.real(
            pd.Series(found, frame.index, name=self.aliases.get(self.argument, self.argument)), "X"
        )


def _degree(transform: str, call: ast.Call) -> int | None:
    if not call.args or any(calls_in(child, STATEFUL) for child in ast.iter_child_nodes(call)):
        return None
    options = dict(zip(("degree", "raw"), call.args[1:], strict=False)) | {
        str(k.arg): k.value for k in call.keywords
    }
    if transform == "poly":
        if getattr(options.get("raw"), "value", False):
            return 0
        degree = getattr(options.get("degree", ast.Constant(1)), "value", None)
        return degree if isinstance(degree, int) and 1 <= degree <= _HIGHEST_DEGREE else None
    if transform in ("center", "scale", "standardize"):
        return None if options else 1
    return None if len(call.args) > 1 or options.keys() & {"df", "constraints"} else 0


@dataclass(frozen=True)
class Findings:
    """Some `rows` that show every level and range, and the `powers` of each call's argument."""

    rows: Batch
    powers: dict[str, _Powers]


@dataclass(frozen=True)
class Survey:
    """Of a `formula` that has seen no rows. `typed` gives the columns of X as the formula should see them."""

    formula: Formula
    typed: Callable[[pd.DataFrame], pd.DataFrame]

    @cached_property
    def _calls(self) -> dict[str, _Call]:
        """Under formulaic's keys for their state."""
        parsed, found = self.formula.parsed, dict[str, _Call]()
        for side, factors in {"y": filter(None, [parsed.response]), "X": parsed.factors}.items():
            for tree, aliases in filter(None, map(syntax_tree, factors)):
                for name, call in calls_in(tree, STATEFUL):
                    # Levels such as those of C(center(x) > 0) cannot be told before the state is known.
                    degree = None if calls_in(tree, {"C"}) else _degree(name, call)
                    argument, key = ast.unparse(call.args[0] if call.args else call), format_expr(call)
                    if key not in found or degree is None:
                        found[key] = _Call(name, argument, aliases, side, degree)
        return found

    @cached_property
    def _stateless(self) -> list[Any]:
        """The factors that may have levels."""
        trees = {factor: syntax_tree(factor) for factor in self.formula.parsed.factors}
        return [factor for factor, found in trees.items() if not (found and calls_in(found[0], STATEFUL))]

    @property
    def possible(self) -> bool:
        """Whether no term needs a whole column at once."""
        return all(call.degree is not None for call in self._calls.values())

    def needless(self, first: Batch) -> bool:
        """Whether the first rows tell all, because the formula has neither levels nor state."""
        return bool(len(first)) and not (
            self._calls or self.formula.levels_in(self.typed(first["X"]), self._stateless)
        )

    def _look(self, rows: Batch) -> tuple[Batch, dict[str, Array]]:
        """The telling rows, and the values of each call's argument in all rows."""
        sides = {"X": self.typed(rows["X"]), "y": rows["y"]}
        with explained(self.formula.text):
            values = {key: call.values(sides) for key, call in self._calls.items()}
        telling: list[Any] = [
            0,
            *(place for own in values.values() for place in (own.argmin(), own.argmax())),
        ]
        for codes, levels in self.formula.levels_in(sides["X"], self._stateless).values():
            places = np.zeros(len(levels) + 1, np.intp)
            places[codes] = np.arange(len(codes))
            telling.extend(places)
        return rows.take(np.unique(telling)), values

    def of(self, rows: Batch) -> Findings | None:
        """Of some complete rows."""
        if not len(rows):
            return None
        telling, values = self._look(rows)
        with explained(self.formula.text):
            powers = {key: _Powers.of(values[key], c.degree) for key, c in self._calls.items() if c.degree}
        return Findings(telling, powers)

    def merge(self, first: Findings, second: Findings) -> Findings:
        """Of both sets of rows."""
        both = Batch(
            {
                "X": joined([first.rows["X"], second.rows["X"]]),
                "y": pd.concat([first.rows["y"], second.rows["y"]]),
            }
        )
        with explained(self.formula.text):
            powers = {key: own.merge(second.powers[key]) for key, own in first.powers.items()}
        return Findings(self._look(both)[0], powers)

    def informed(self, found: Findings) -> Formula:
        """The formula with the state that the telling rows would get wrong."""
        with explained(self.formula.text):
            state = {key: own.state(self._calls[key].transform) for key, own in found.powers.items()}
        return replace(self.formula, state=state)
