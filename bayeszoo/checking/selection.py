"""Choose the number of components of a mixture, or of topics."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from bayeszoo.core import options
from bayeszoo.core.errors import InputError
from bayeszoo.core.options import Seed, seed_from
from bayeszoo.registry import CONCEPTS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

USUAL_SIZES = range(1, 9)


@dataclass(repr=False)
class Selection:
    """What `bz.select_components` found.

    table: one row for each candidate, best first.
    best: the winner's constructor arguments, such as {"n_components": 3, "covariance_type": "tied"}.
    criteria: the table's scores, each with "min" or "max" for what is better. The first one decided.
    notes: sentences on how far to trust the choice.
    """

    table: pd.DataFrame
    best: dict[str, Any]
    criteria: dict[str, str]
    notes: tuple[str, ...]
    _model: Any
    _arguments: dict[str, Any]

    @property
    def n_components(self) -> int:
        return int(self.best["n_components"])

    @cached_property
    def model(self) -> Any:
        """The winner, fitted to all the data on first access."""
        return clone(self._model).set_params(**self.best).fit(**self._arguments)

    def plot(self) -> "Figure":
        """Each criterion against the number of components, with the winner marked."""
        from bayeszoo.plots.selection import selection_figure

        return selection_figure(self.table, self.criteria)

    def __repr__(self) -> str:
        chosen = ", ".join(f"{name}={value!r}" for name, value in self.best.items())
        rows = self.table.head(10).to_string(index=False, float_format=lambda value: f"{value:.6g}")
        more = [f"... and {len(self.table) - 10:,} more rows in .table"] if len(self.table) > 10 else []
        return "\n".join([f"Best by {next(iter(self.criteria))}: {chosen}", rows, *more, *self.notes])


def _default_model(X: Any) -> Any:
    """Topics for a sparse matrix, texts or token lists; a Gaussian mixture for anything else."""
    if isinstance(X, dict):  # What `read_corpus` gives, or documents by name.
        X = X.get("X", list(X.values()))
    first = (
        next(iter(X), None)
        if isinstance(X, list | tuple | pd.Series | np.ndarray) and np.iterable(X)
        else None
    )
    word = first[0] if isinstance(first, list | tuple) and first else first
    return CONCEPTS["lda" if sparse.issparse(X) or isinstance(word, str) else "gaussian-mixture"].load()()


def select_components(
    X: Any,
    n_components: Iterable[int] = USUAL_SIZES,
    *,
    model: Any = None,
    criterion: str | None = None,
    folds: int | None = None,
    random_state: Seed = None,
    **choices: Any,
) -> Selection:
    """Score each number of components, and return the table, the winner and a plot.

    n_components: the numbers to try; by default 1 to 8.
    model: a `GaussianMixture` or `LatentDirichletAllocation` whose other options are kept. By default, topics
        for texts, token lists and sparse counts, and otherwise a mixture.
    criterion: the score that decides. For a mixture, "bic" (the default; lower is better) or "held_out": the
        mean log density of held-out rows.
    folds: how many parts of the data are held out in turn.

    A mixture is scored by EM, and takes these further choices:
        covariance_types: those to try; by default all four.
        kmeans: also give k-means' held-out distortion, which keeps improving with more clusters.
        sample_weight: as for `fit`.

    Topics take `vocabulary`, as for `fit`.
    """
    model = _default_model(X) if model is None else model
    if not hasattr(model, "_score_components"):
        raise InputError(
            f"model must be a GaussianMixture or a LatentDirichletAllocation, but it is {model!r}."
        )
    if not np.iterable(n_components) or not (given := list(n_components)):
        raise InputError(
            f"n_components must list the numbers to try, such as range(1, 9), but it is {n_components!r}."
        )
    counts = sorted({options.whole("n_components", count) for count in given})
    folds = None if folds is None else options.whole("folds", folds, least=2)
    if random_state is not None:
        model = clone(model).set_params(random_state=random_state)
    rng = np.random.default_rng(seed_from(model.random_state))
    table, criteria = model._score_components(X, counts, folds, rng, **choices)

    criterion = options.one_of("criterion", criterion or next(iter(criteria)), criteria)
    criteria = {criterion: criteria[criterion]} | criteria
    table = table.sort_values(
        criterion, ascending=criteria[criterion] == "min", kind="stable", ignore_index=True
    )
    if np.isnan(table[criterion].iloc[0]):
        raise InputError(
            f"No candidate has a {criterion}: each collapsed or had too few rows. Try fewer components."
        )
    best = {name: table[name].tolist()[0] for name in table if name in model.get_params(deep=False)}
    at_edge = best["n_components"] == counts[-1] and len(counts) > 1
    notes = ("The largest number tried won, so a larger one may be better still.",) if at_edge else ()
    for_fit = {name: value for name, value in choices.items() if name in ("sample_weight", "vocabulary")}
    return Selection(table, best, criteria, notes, model, {"X": X, **for_fit})
