"""Choose a file's columns when the user has not named them."""

import re

import numpy as np
import pandas as pd

_ID_NAME = re.compile(
    r"(?i:id|idx|index|rownames?|row ?(id|no\.?|number|num)?|#|no\.?|nr\.?|obs|unnamed: \d+|.*[_ .]id)|.*[a-z]I[Dd]"
)


def why_left_out(column: pd.Series) -> str | None:
    """Why a column is not data: it is empty, numbers the rows, or identifies them."""
    name, filled = str(column.name), column.dropna()
    if filled.empty:
        return "empty" if len(column) else None
    whole = column.dtype.kind in "iu"
    counting = whole and len(column) > 1 and bool(np.all(np.diff(column) == 1)) and column.iloc[0] in (0, 1)
    # A name such as "column 1" was made up for a column that had none.
    if counting and (len(column) >= 10 or name == "column 1" or _ID_NAME.fullmatch(name)):
        return "row numbers"
    if column.dtype.kind not in "bf" and filled.is_unique and len(filled) > 1:
        if _ID_NAME.fullmatch(name) or (not whole and len(filled) >= 20):
            return "an identifier"
        if whole and len(filled) >= 20 and np.ptp(filled) == len(filled) - 1 and filled.min() in (0, 1):
            return "row numbers"
    return "an identifier" if column.dtype.kind != "b" and re.fullmatch(r"(?i)id|.*[_ .]id", name) else None
