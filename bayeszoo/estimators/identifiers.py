"""Tell the columns that number, identify or date the rows from those that hold data."""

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
_DATE_NAME = re.compile(
    r"(?i:(.*[_ .-])?((birth|start|end)?date(time)?s?|datum|fecha|dob|timestamp)([_ .-].*)?|day|.+_(at|on))"
    r"|.*[a-z]Date([A-Z].*)?"
)
#: An amount up to a date or at one, such as sales_to_date or PriceAtSaleDate.
_AMOUNT_NAME = re.compile(
    r"(?i:.+[_ .-](to|at|on|by|per|since)[_ .-].+)|.*[a-z](To|At|On|By|Per|Since)[A-Z].*"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    rf"|(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -]\d\d(\d\d)?)([ T]\d.*)?",
    re.IGNORECASE,
)
#: A spreadsheet's day numbers from 1913 to 2091, dates such as 20240131, and Unix seconds from 2001 to 2096.
_DATE_NUMBERS = ((5_000, 70_000), (19_000_101, 21_001_231), (10**9, 4 * 10**9))


def _holds_dates(column: pd.Series) -> bool:
    """Dates as such or as text or, under a name that says so, as numbers. The column must have no gaps."""
    if column.dtype.kind in "iuf":
        named = _DATE_NAME.fullmatch(name := str(column.name)) and not _AMOUNT_NAME.fullmatch(name)
        return bool(named) and any(column.between(*ends).all() for ends in _DATE_NUMBERS)
    return all(_DATE.fullmatch(str(cell)) for cell in column.iloc[:100])


def why_left_out(column: pd.Series) -> str | None:
    """Why a column is not data: it is empty, or it numbers, identifies or dates the rows."""
    name, filled, kind = str(column.name), column.dropna(), column.dtype.kind
    if filled.empty:
        return "empty" if len(column) else None
    if _holds_dates(filled):
        return "dates"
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
    """Warn of a column that is being fitted, though it seems to number, to name or to date the rows."""
    if not isinstance(X, pd.DataFrame) or len(X) < 10 or X.shape[1] < 2:
        return
    kinds = {name: dtype.kind for name, dtype in X.dtypes.items() if isinstance(name, str)}
    whole = [name for name, kind in kinds.items() if kind in "iuO"]
    # A glance at ten rows clears most columns.
    starts = zip(whole, X.iloc[:10][whole].to_numpy(object).T if whole else (), strict=True)
    distinct = {name for name, start in starts if len(set(map(str, start))) == len(start)}
    for name, kind in kinds.items():
        if name in distinct or (kind in "iuf" and _DATE_NAME.fullmatch(name)):
            reason = why_left_out(column := X[name].iloc[:1000])
            if reason == "dates":
                fitted = "plain numbers" if kind in "iuf" else "labels"
                warn(DataWarning(f"The column {name!r} seems to hold dates, but it is fitted as {fitted}."))
            elif reason and column.is_unique:
                warn(
                    DataWarning(f"The column {name!r} seems to identify the rows, but it is fitted as data.")
                )
