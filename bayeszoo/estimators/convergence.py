"""Say plainly why a run cannot be trusted."""

import numpy as np
import pandas as pd

from bayeszoo.core.diagnostics import MAX_R_HAT, MIN_ESS, Diagnostics
from bayeszoo.core.records import Array
from bayeszoo.core.trace import Trace

#: Divergences bias a run by about the mass of the region that they guard. Below this share of the draws that
#: is less than the Monte Carlo error of a tail probability.
MAX_DIVERGENT = 0.002


def convergence_doubts(
    trace: Trace, series: Array, found: Diagnostics, quantities: pd.Index
) -> tuple[str, ...]:
    """Sentences, each with what to do; none for a run that converged. `series` is (quantity, chain, draw)."""
    chains, draws = series.shape[1:]
    undiagnosed = np.flatnonzero(np.isnan(found.ess_bulk))
    for k in undiagnosed.tolist():
        if not np.isfinite(series[k]).all():
            return (f"The draws of {quantities[k]} are not all finite. Look for an overflow in the model.",)
    if draws < 8:
        return (f"{draws} draws a chain are too few to tell whether it converged. Raise draws.",)
    doubts = list(trace.doubts)
    if np.any(found.r_hat > MAX_R_HAT):
        k = int(np.nanargmax(found.r_hat))
        doubts.append(
            f"The chains differ on {quantities[k]} (R-hat {found.r_hat[k]:.3f}, above {MAX_R_HAT}). "
            "Raise tune and draws; if that does not help, they are in different modes."
        )
    ess = np.fmin(found.ess_bulk, found.ess_tail)
    if np.any(ess < MIN_ESS):
        k = int(np.nanargmin(ess))
        doubts.append(
            f"{quantities[k]} has only {ess[k]:.0f} effective draws, and {MIN_ESS} are needed. Raise draws."
        )
    if trace.divergences > MAX_DIVERGENT * chains * draws:
        doubts.append(
            f"{trace.divergences:,} of {chains * draws:,} draws diverged, so part of the posterior may be missed. "
            "Use a less extreme prior, or method='analytic'."
        )
    return tuple(doubts)
