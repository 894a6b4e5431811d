"""The triangular factor of a formula's design, without writing all of that design out.

The columns of a categorical term that stands in no interaction depend on the row's level alone. So they are summed by
level, as plain columns are, and formulaic codes one row for each level.
"""

from collections import Counter
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.core.design import Factor, triangle
from bayeszoo.core.records import Array
from bayeszoo.core.supervised import Table
from bayeszoo.core.threads import blocks
from bayeszoo.estimators.design.formula import Formula
from bayeszoo.estimators.design.matrix import factor_of

_CELLS_AT_ONCE = 2**20
#: Fewer cells than this are quicker to write out than to ask formulaic twice.
_FEW_CELLS = 2**17


def _lone_term(formula: Formula) -> Any:
    """The one with the most levels, if any. Without an intercept, its absence would change the others' coding."""
    distinct = len({*formula.names}) == len(formula.names)  # The other columns are placed by name.
    terms = formula.parsed.terms if formula.parsed.intercept and distinct else []
    uses = Counter(factor.expr for term in terms for factor in term.factors)
    single = {term.factors[0].expr: term for term in terms if len(term.factors) == 1}
    sizes = {expr: len(own) for expr, own in formula.levels.items() if expr in single and uses[expr] == 1}
    return single[max(sizes, key=sizes.__getitem__)] if sizes else None


def _runs(rows: int, width: int) -> list[slice]:
    return blocks(rows, max(_CELLS_AT_ONCE // width, 2 * width))


def _by_level(formula: Formula, term: Any, frame: pd.DataFrame, y: Array, weight: Array) -> Factor:
    level, seen = pd.factorize(formula.level_numbers(term.factors[0], frame))
    names = formula.columns(frame.iloc[:1], term)[1]

    def part(rows: slice) -> Factor:
        numbers = formula.columns(frame.iloc[rows], term)[0]
        table = Table(numbers, level[rows, None], numbers[:, :0])
        return factor_of(table, [slice(0, len(seen))], y[rows], weight[rows])

    found = reduce(Factor.merge, map(part, _runs(len(y), len(names) + 2)))
    # Only now, and from each level's first row, so that an error names the first bad row.
    examples = np.searchsorted(np.maximum.accumulate(level), np.arange(len(seen)))
    coding = formula.matrix(frame.iloc[examples])
    others, marks = pd.Index(formula.names).get_indexer(names), slice(len(names), -1)

    def coded(values: Array, origin: Any) -> Array:
        """From the other columns, an indicator for each level and y, to the design and y."""
        # Measured from one level, a constant column stays exactly constant.
        design = origin + values[..., marks] @ (coding - coding[0])
        design[..., others] = values[..., : len(names)]
        return np.concatenate([design, values[..., -1:]], axis=-1)

    return Factor(found.count, coded(found.mean, coding[0]), triangle(coded(found.root, 0.0)))


def factor_of_formula(formula: Formula, frame: pd.DataFrame, y: Array, weight: Array) -> Factor:
    """The factor of the design and y, for complete rows with positive weights."""
    width = len(formula.names) + 1
    if len(y) * width > _FEW_CELLS and (term := _lone_term(formula)) is not None:
        return _by_level(formula, term, frame, y, weight)

    def part(rows: slice) -> Factor:
        numbers = formula.matrix(frame.iloc[rows])
        return factor_of(Table(numbers, numbers[:, :0], numbers[:, :0]), [], y[rows], weight[rows])

    return reduce(Factor.merge, map(part, _runs(len(y), width)))
