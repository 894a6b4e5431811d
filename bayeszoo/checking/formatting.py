"""Tables as text cells, for the terminal and the page alike."""

import math
from typing import Any

import numpy as np
import pandas as pd

_SPREADS = ("reference_sd", "sd", "sampled_sd")
_LOCATIONS = ("reference_mean", "sampled_mean", "mean", "mle", "map")


def _cell(column: str, value: Any, spread: float) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    value = float(value)
    if not math.isfinite(value):
        return "-" if math.isnan(value) else f"{value}"
    if column.startswith("ess"):
        return f"{value:,.0f}"
    if column in ("z", "r_hat"):
        return f"{value:.1f}" if column == "z" else f"{value:.3f}"
    if (column in _LOCATIONS or column.startswith(("eti", "89%"))) and 0 < spread < math.inf and value:
        # Enough digits to show a hundredth of an sd, however far from zero the value lies.
        digits = min(max(math.floor(math.log10(abs(value))) - math.floor(math.log10(spread)) + 3, 2), 16)
        if abs(value) >= 10**digits:
            return f"{value:,.0f}"
        return f"{value:#,.{digits}g}".replace(".e", "e").removesuffix(".")
    if 1e3 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.3g}" if column in _SPREADS else f"{value:.4g}"


def _heading(column: str) -> str:
    """Our own names in words. One with a space is in words already, and may hold a user's name."""
    return column if " " in column else column.replace("_", " ")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Every cell as a string, with digits that suit the row's sd."""
    present = [column for column in _SPREADS if column in table]
    spreads = (
        table[present].replace(np.inf, np.nan).bfill(axis=1).iloc[:, 0]
        if present
        else np.full(len(table), np.nan)
    )
    cells = {
        _heading(str(column)): [
            _cell(str(column), value, spread) for value, spread in zip(values, spreads, strict=True)
        ]
        for column, values in table.items()
    }
    return pd.DataFrame(cells, table.index.map(str))
