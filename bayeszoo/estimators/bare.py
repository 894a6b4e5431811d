"""Parquet's columns as arrays, without the copies and the cost for each chunk that pandas brings.

Each function takes Arrow columns without gaps. It answers None where `inputs` would have to look closer.
Numbers are not checked here: `Moments.tame` tells from their sums whether all were fine.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from bayeszoo.core.gaussian.moments import alike
from bayeszoo.core.records import Array
from bayeszoo.estimators import labels
from bayeszoo.io.table.parquet import is_number

#: Each argument's Arrow columns, by name.
type Columns = dict[str, dict[str, Any]]


def floats(columns: Collection[Any]) -> list[Array] | None:
    """Each column (n,), as `moments.alike` gives them."""
    if not all(is_number(cells.type) for cells in columns):
        return None
    return alike([cells.to_numpy() for cells in columns])


def table(columns: Collection[Any], rows: int) -> Array | None:
    """The columns side by side, (n, D)."""
    values = np.empty((len(columns), rows))
    for place, cells in zip(values, columns, strict=True):
        if not is_number(cells.type):
            return None
        place[:] = cells.to_numpy()
    return values.T


def encode(cells: Any, *others: Any) -> tuple[Any, labels.Labels] | None:
    """`labels.encode`, for one column of text or whole numbers."""
    return None if others or pa.types.is_floating(cells.type) else labels.encode_arrow(cells)
