"""A mixture's rows, what it asks of them, and a start for EM from the user."""

from collections.abc import Hashable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from bayeszoo.core import options
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import from_blocks, has_correlations, to_blocks
from bayeszoo.core.matrices import is_positive_definite
from bayeszoo.core.mixture.parameters import MixturePrior, as_components
from bayeszoo.core.mixture.parts import Source, as_parts
from bayeszoo.core.mixture.scales import Scales
from bayeszoo.core.mixture.sweep import Components, Rows
from bayeszoo.core.records import Array
from bayeszoo.estimators import inputs
from bayeszoo.estimators.inputs import Batch, as_label
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.rows import Encoded

MAX_COMPONENTS = 1000
#: Components x columns x columns with correlations, else components x columns. Searches hold a few dozen sets.
MAX_COVARIANCE_CELLS = 10_000_000


class TooFewRowsError(InputError):
    """There are fewer distinct rows than components."""


def encode(batch: Batch, known: Coords) -> Encoded:
    """X as numbers, with NaN for its missing cells, under the `known` columns if there are any."""
    frame = batch.frame("X", known.get("column"))
    if not frame.shape[1]:
        raise InputError("X has no columns.")
    columns = {"column": tuple(map(as_label, frame.columns))}
    return Encoded(inputs.real(frame, "X", gaps=True), inputs.weights(batch), columns)


def _variety(rows: Rows, enough: int) -> tuple[set[bytes], Array]:
    """The distinct rows, or `enough` or more of them, and which columns have no value."""
    seen: set[bytes] = set()
    step = 4 * enough + 16
    for start in range(0, len(rows.values), step):
        # Adding zero turns -0.0 into 0.0.
        seen.update(map(np.ndarray.tobytes, rows.values[start : start + step] + 0.0))
        if len(seen) >= enough:
            break
    return seen, np.zeros(rows.values.shape[1], bool) if rows.gaps is None else rows.gaps.all(axis=0)


def require_fit(rows: Source, size: int, covariance_type: str, columns: Sequence[Hashable]) -> None:
    """Refuse informative rows that cannot carry such a mixture, or a mixture past the limits."""
    cells = size * len(columns) ** (1 + has_correlations(covariance_type))
    if size > MAX_COMPONENTS or cells > MAX_COVARIANCE_CELLS:
        raise InputError(
            f"n_components={size:,} with {len(columns):,} columns needs {cells:,} covariance entries. The limits "
            f"are {MAX_COMPONENTS:,} components and {MAX_COVARIANCE_CELLS:,} entries. Use fewer components or "
            "columns, or covariance_type='diag'."
        )
    parts = as_parts(rows)
    if not parts.count:
        raise InputError("X has no rows with a value and a weight above zero. A mixture needs at least one.")
    seen, unseen = zip(*parts.each(partial(_variety, enough=size)), strict=True)
    if (empty := reduce(np.logical_and, unseen)).any():
        raise InputError(f"Column {columns[int(empty.argmax())]!r} has no values. Leave it out.")
    if (distinct := len(set().union(*seen))) < size:
        what = ("value" if len(columns) == 1 else "row") + "s" * (distinct > 1)
        raise TooFewRowsError(
            f"X has only {distinct} distinct {what} (n_samples={parts.count}), so some of the {size} "
            f"components would collapse. Use n_components={distinct} or fewer."
        )


def given_start(
    prior: MixturePrior, scales: Scales, weights: Any, means: Any, precisions: Any
) -> Components | None:
    """The start that weights_init, means_init and precisions_init describe, if any."""
    if means is None:
        if weights is not None or precisions is not None:
            raise InputError("weights_init and precisions_init need means_init as well.")
        return None
    gaussian, structure = prior.components, prior.covariance_type
    weight = options.positive("weights_init", 1.0 if weights is None else weights, (prior.size,))
    if np.ndim(means) == 1 and gaussian.mean.shape[1] == 1:
        means = np.reshape(means, (-1, 1))
    mean = options.numbers("means_init", means, gaussian.mean.shape)
    if precisions is None:
        return Components(weight / weight.sum(), mean, np.repeat(scales.white[None], prior.size, axis=0))
    precision = to_blocks(structure, options.numbers("precisions_init", precisions, gaussian.scale.shape))
    if not is_positive_definite(precision).all():
        raise InputError("precisions_init must be positive or, as matrices, positive definite.")
    cov = from_blocks(structure, np.linalg.inv(precision))
    return as_components(structure, {"weight": weight / weight.sum(), "mu": mean, "cov": cov})
