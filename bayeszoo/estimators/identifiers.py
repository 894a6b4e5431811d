"""Tell the columns that number or identify the rows from those that hold data."""

import re
from typing import Any

import pandas as pd

from bayeszoo.core.errors import DataWarning, warn

_ID = re.compile(r"(?i:(.*[_ .-])?(id|uuid|guid))")
#: Names that mean an identifier only if no value repeats.
_SERIAL = re.compile(
    rf"{_ID.pattern}|.*[a-z]I[Dd]|(?i:idx|index|key|serial|rownames?|row[_ ]?(id|no\.?|number|num)?|#|obs"
    r"|unnamed: \d+|(.*[_ .-])?(no|nr|number)\.?)"
)
_YEARS = (1700, 2200)


def why_left_out(column: pd.Series) -> str | None:
    """Why a column is not data: it is empty, numbers the rows, or identifies them."""
    name, filled, kind = str(column.name), column.dropna(), column.dtype.kind
    if filled.empty:
        return "empty" if len(column) else None
    if kind not in "bf" and len(filled) > 1 and filled.is_unique:
        named, many = _SERIAL.fullmatch(name), len(filled) >= 20
        if kind in "iu" and filled.max() - filled.min() == len(filled) - 1:
            from_one, in_order = filled.min() in (0, 1), filled.is_monotonic_increasing
            # A name such as "column 1" was made up for a column that had none.
            if from_one and (many or (in_order and (len(filled) >= 10 or named or name == "column 1"))):
                return "row numbers"
            # A run such as 1001, 1002, ... is one too, unless it could be of ages or of years.
            if many and filled.min() > 100 and not _YEARS[0] < filled.max() < _YEARS[1]:
                return "an identifier"
        if named or (many and kind not in "iu"):
            return "an identifier"
    return "an identifier" if kind != "b" and _ID.fullmatch(name) else None


def notice_identifiers(X: Any) -> None:
    """Warn of a column that is being fitted, though it seems to number or to name the rows."""
    if not isinstance(X, pd.DataFrame) or len(X) < 10 or X.shape[1] < 2:
        return
    whole = [
        k for k, (name, dtype) in enumerate(X.dtypes.items()) if dtype.kind in "iuO" and isinstance(name, str)
    ]
    for k, start in zip(whole, X.iloc[:10, whole].to_numpy(object).T if whole else (), strict=True):
        if len(set(map(str, start))) == len(start):
            column = X.iloc[:1000, k]
            if column.is_unique and why_left_out(column):
                warn(
                    DataWarning(
                        f"The column {column.name!r} seems to identify the rows, but it is fitted as data."
                    )
                )
