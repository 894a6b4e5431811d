"""The tables of `compare_groups` and `rank_groups` as text, under their headings, for the terminal and the page."""

import math
from typing import Any

import pandas as pd

from bayeszoo.estimators.decision import FEW_GROUPS, Question

#: A ranking shows this many groups at each end.
_ENDS = 6


def _chance(p: float) -> str:
    if math.isnan(p):
        return "-"
    return "<0.1%" if p < 0.001 else ">99.9%" if p > 0.999 else f"{p:.1%}"


def _number(value: float, scale: float, sign: str = "") -> str:
    """A value down to the third digit of `scale`, however far from zero it lies."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    if not 0 < scale < math.inf:
        return f"{value:{sign}.3g}"
    decimals = 2 - math.floor(math.log10(scale))
    if abs(value) > 1e12 or 0 < max(abs(value), scale) < 1e-5:
        return f"{value:{sign}.{max(math.floor(math.log10(abs(value) or scale)) + decimals, 1)}e}"
    return f"{value:{sign},.{max(decimals, 0)}f}"


def _interval(value: float, low: float, high: float, sign: str = "") -> str:
    if math.isnan(low):
        return "-"
    # An interval over several orders of magnitude shows each number's own digits.
    skewed = high > 100 * low > 0
    value_text, low_text, high_text = (
        _number(x, x if skewed else high - low, sign) for x in (value, low, high)
    )
    return f"{value_text} ({low_text} to {high_text})"


def _labelled(rows: list[dict[str, str]], index: pd.Index) -> pd.DataFrame:
    labels = [": ".join(map(str, label)) if index.nlevels > 1 else str(label) for label in index]
    return pd.DataFrame(rows, pd.Index(labels, name=": ".join(index.names)))


def _by_part(table: pd.DataFrame) -> Any:
    """The rows grouped by category or column; as one group where there are none."""
    parts = table.index.codes[0] if table.index.nlevels > 1 else [0] * len(table)
    return table.groupby(parts, sort=False)


def _direction(question: Question) -> str:
    of = "" if question.of is None else f" {question.of}"
    return f"{'higher' if question.higher_is_better else 'lower'}{of} is better"


def decisions(table: pd.DataFrame, question: Question) -> dict[str, pd.DataFrame]:
    """The table of decisions. Of many groups, it keeps those that are most likely best."""
    baseline = table.index.get_level_values("group")[table["prob_beats_baseline"].isna()][0]
    title = f"Against the baseline {baseline}, where {_direction(question)}, with 89% intervals"
    if (groups := _by_part(table).size().iloc[0]) > FEW_GROUPS:
        table = pd.concat(rows.nlargest(_ENDS, "prob_best") for _, rows in _by_part(table))
        title += f": the {_ENDS} of {groups:,} groups that are most likely best"
    rows = []
    for row in table.itertuples():
        other = not math.isnan(row.prob_beats_baseline)
        rows.append(
            {
                "mean": _number(row.mean, 3 * row.sd),
                "P(best)": _chance(row.prob_best),
                "expected loss": _number(row.expected_loss, max(row.expected_loss, row.sd)),
                "P(beats baseline)": _chance(row.prob_beats_baseline),
                "difference": _interval(row.difference, row.difference_lb, row.difference_ub, "+")
                if other
                else "-",
                "ratio": _interval(row.ratio, row.ratio_lb, row.ratio_ub) if other else "-",
            }
        )
    return {title: _labelled(rows, table.index)}


def ranking(table: pd.DataFrame, question: Question) -> dict[str, pd.DataFrame]:
    """A ranking: whole if it is short, and otherwise its two ends."""
    grouped = _by_part(table)
    groups, about = grouped.size().iloc[0], f"where {_direction(question)}, with 89% intervals"
    ends = {f"The ranking, {about}": table}
    if groups > 2 * _ENDS:
        ends = {
            f"The best {_ENDS} of {groups:,} groups, {about}": grouped.head(_ENDS),
            f"The worst {_ENDS}, worst last": grouped.tail(_ENDS),
        }
    return {
        title: _labelled(
            [
                {
                    "observed": _number(row.observed, row.eti89_ub - row.eti89_lb),
                    "estimate": _interval(row.mean, row.eti89_lb, row.eti89_ub),
                    "rank": f"{row.rank:,.0f} ({row.rank_lb:,} to {row.rank_ub:,})",
                }
                for row in rows.itertuples()
            ],
            rows.index,
        )
        for title, rows in ends.items()
    }
