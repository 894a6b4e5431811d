"""From measured differences to one of three verdicts, and the sentence that explains it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from bayeszoo.checking.differences import Differences
from bayeszoo.core.diagnostics import MIN_ESS

AGREE, DISAGREE, INCONCLUSIVE = "agree", "disagree", "inconclusive"

#: A check looks at most this many times, at a fresh and longer run each time.
LOOKS = 3
TARGET_ESS = 4000
#: Chances for a whole check. The last look rejects below FALSE_ALARM, a tenth of the promised rate, which leaves
#: room for the error in estimated effective sizes. Earlier looks reject only below CERTAIN, so looking again adds
#: next to nothing, and draw more below BORDERLINE.
FALSE_ALARM, CERTAIN, BORDERLINE = 1e-4, 1e-9, 1e-2


@dataclass(frozen=True)
class Decision:
    """`growth` above 1 asks for a run that many times longer. `table` has the worst quantities first."""

    verdict: str
    reason: str
    table: pd.DataFrame
    tests: pd.DataFrame
    growth: float = 1.0


def _in_words(test: Any) -> str:
    gap, where = test.difference, "above" if test.difference > 0 else "below"
    match test.aspect:
        case "mean":
            words = f"The sampled mean of {test.quantity} is {abs(gap):.2f} sd {where} the reference's"
        case "spread":
            words = f"The sampled spread (sd) of {test.quantity} is {abs(np.expm1(gap)):.0%} {where} the reference's"
        case "lower tail" | "upper tail":
            more = "more" if gap > 0 else "less"
            words = f"The {test.aspect} of {test.quantity} holds {abs(gap):.1%} {more} of the draws than it should"
        case "range":
            return f"{test.quantity} has a draw at {gap:.6g}, which the reference rules out"
        case aspect:
            words = f"For {test.quantity}, the sampled {aspect} is {abs(gap):.3g} {where} the reference's"
    return words + (f" ({abs(test.z):.1f} standard errors)" if 0 < abs(test.z) < np.inf else "")


def _graded(found: Differences, threshold: float) -> pd.DataFrame:
    """The tests with their corrected chance and their own verdict, worst first."""
    tests = found.tests.copy()
    # An effective size is itself estimated, from about a tenth as many independent stretches of the chains.
    freedom = np.maximum(tests["ess"].to_numpy(float) / 10, 1)
    tests["chance"] = np.minimum(2 * found.count * stdtr(freedom, -np.abs(tests["z"].to_numpy(float))), 1)
    reach = tests["difference"].abs() + 1.645 * tests["error"]
    settled = (reach <= tests["bound"]) & ~(tests["ess"] < MIN_ESS)
    rank = np.select([tests["chance"] < threshold, ~settled], [0, 1], 2)
    tests["verdict"] = np.array([DISAGREE, INCONCLUSIVE, AGREE])[rank]
    # A wrong mean or spread also moves the tails and the correlations, so it is named first.
    secondary = (rank == 0) & ~tests["aspect"].isin(["mean", "spread"]).to_numpy()
    # Inside an approximate reference's tolerance every z is 0, so the share of the bound breaks ties.
    order = np.lexsort([-reach / tests["bound"], -tests["z"].abs().fillna(np.inf), secondary, rank])
    return tests.iloc[order].reset_index(drop=True)


def _table(found: Differences, tests: pd.DataFrame) -> pd.DataFrame:
    worst = tests.drop_duplicates("quantity").set_index("quantity").rename_axis(None)
    table = found.table[~found.table.index.duplicated()].loc[worst.index]
    ess = tests.groupby("quantity", sort=False)["ess"].min().replace(np.inf, np.nan)
    return table.assign(ess=ess, worst_test=worst["aspect"], z=worst["z"], verdict=worst["verdict"])


def decide(found: Differences, doubts: tuple[str, ...] = (), last: bool = True) -> Decision:
    """Judge the tests, given the sampler's own doubts. Unless this is the `last` look, it may ask for more."""
    tests = _graded(found, 0 if found.doubts else FALSE_ALARM if last else CERTAIN)
    table, worst = _table(found, tests), next(tests.itertuples())
    if found.doubts:
        return Decision(
            INCONCLUSIVE, f"The reference is unreliable here. {' '.join(found.doubts)}", table, tests
        )
    if worst.verdict == DISAGREE:
        others = int((table["verdict"] == DISAGREE).sum()) - 1
        more = (
            f" {others:,} more of the {len(table):,} quantities {'differs' if others == 1 else 'differ'} too."
            if others
            else ""
        )
        reason = f"{_in_words(worst)}: too far for Monte Carlo error.{more} {' '.join(doubts)}"
        return Decision(DISAGREE, reason.strip(), table, tests)

    ess = tests["ess"].min()
    # The least of thousands of noisy estimates lies low by chance, so it need not quite reach the target.
    low_ess = min(tests["ess"].quantile(0.01, interpolation="lower"), 1.2 * ess)
    growth = 1.0
    if doubts or worst.verdict != AGREE or (tests["chance"] < BORDERLINE).any():
        growth = float(np.clip(1.2 * TARGET_ESS / ess, 2.5, 8)) if ess > 0 else 1.0
    elif low_ess < 0.9 * TARGET_ESS:
        growth = min(1.2 * TARGET_ESS / ess, 8)

    if doubts:
        return Decision(INCONCLUSIVE, " ".join(doubts), table, tests, growth)
    if worst.verdict == AGREE:
        what = " and ".join(map(str, table.index)) if len(table) <= 2 else f"all {len(table):,} quantities"
        draws = f", from at least {ess:,.0f} effective draws" if np.isfinite(ess) else ""
        return Decision(AGREE, f"The sampler matches the reference on {what}{draws}.", table, tests, growth)
    if np.isnan(worst.ess):
        reason = f"The draws of {worst.quantity} do not move, so they cannot be judged. The sampler is stuck."
    elif worst.ess < MIN_ESS:
        reason = f"{worst.quantity} has only {worst.ess:.0f} effective draws, and {MIN_ESS} are needed. Raise draws."
    else:
        reason = (
            f"{_in_words(worst)}. That may be chance, but a real difference cannot be ruled out. Raise draws."
        )
    return Decision(INCONCLUSIVE, reason, table, tests, growth)
