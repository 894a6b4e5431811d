"""A mixture inside a user's own PyMC model. Its input is read as `GaussianMixture.fit` reads it."""

from typing import Any

from pytensor.graph.basic import Variable

from bayeszoo.core import options
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import COVARIANCE_TYPES
from bayeszoo.core.mixture.parameters import make_prior
from bayeszoo.core.mixture.rows import as_rows, informative
from bayeszoo.core.mixture.scales import measure
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.mixture.inputs import encode, require_fit
from bayeszoo.models.mixture.model import declare


def gaussian_mixture(
    X: Any,
    n_components: int,
    covariance_type: str = "full",
    *,
    prior: object = None,
    concentration: Any = None,
) -> Any:
    """Add a Gaussian mixture for the rows X (N, D) to the current model, and return its means `mu`.

    It declares `weight` (K,), `mu` (K, D), `cov` in scikit-learn's shape for the type, and the observed `X`.
    In a named model, the dimensions take its prefix as the variables do.
    NaN is a missing cell. `prior` is as for `GaussianMixture`. `concentration` is the Dirichlet's parameter:
    a number, a vector (K,), or any expression in the model's other variables.
    """
    size = options.whole("n_components", n_components)
    structure = options.one_of("covariance_type", covariance_type, COVARIANCE_TYPES)
    if isinstance(X, Variable):
        raise InputError("X must be an array or a table, not a PyMC variable: the prior is scaled from it.")
    if isinstance(concentration, Variable):
        if (shape := concentration.type.shape) not in ((), (1,), (None,), (size,)):
            raise InputError(f"concentration must be a scalar or have the shape ({size},), not {shape}.")
    elif concentration is not None:
        concentration = options.positive("concentration", concentration, (size,))
    encoded = encode(Batch.of({"X": X}), {})
    rows, columns = as_rows(encoded.y), encoded.coords["column"]
    require_fit(seen := informative(rows), size, structure, columns)
    chosen = make_prior(prior, measure(seen, size, structure), size, structure)
    return declare(rows, chosen, chosen.concentration if concentration is None else concentration, columns)
