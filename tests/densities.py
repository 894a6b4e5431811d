"""Evaluate PyMC models without compiling them, to compare what the twins share with what shares nothing."""

import numpy as np


def log_density(model, jacobian=False):
    """A function of a point, which holds unconstrained values under the variables' own names."""
    function = model.compile_logp(jacobian=jacobian, mode="FAST_COMPILE")
    return lambda point: float(function({model.rvs_to_values[model[k]].name: v for k, v in point.items()}))


def natural_log_density(model):
    """A function of the variables' own values."""
    from pymc.model.transform.conditioning import remove_value_transforms

    return log_density(remove_value_transforms(model))


def implied_log_density(target, coordinates, rng):
    """A random point of a NUTS target in the users' variables, and the density that it implies there.

    `coordinates` flattens those variables to as many numbers as are sampled. The Jacobian of `finish` is taken
    numerically, so a missing or wrong one in the model shows.
    """
    shapes = {name: np.shape(centre) for name, (centre, _) in target.start.items()}
    centre = np.concatenate([np.ravel(c) for c, _ in target.start.values()])
    spread = np.concatenate([np.broadcast_to(s, np.shape(c)).ravel() for c, s in target.start.values()])
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])[:-1]

    def point(x):
        return {
            name: part.reshape(shapes[name]) for name, part in zip(shapes, np.split(x, ends), strict=True)
        }

    def values(x):
        finished = target.finish({name: part[None, None].copy() for name, part in point(x).items()})
        return {name: draws[0, 0] for name, draws in finished.items()}

    x, steps = centre + spread * rng.normal(size=centre.size), 1e-5 * spread
    slopes = [coordinates(values(x + step)) - coordinates(values(x - step)) for step in np.diag(steps)]
    log_jacobian = np.linalg.slogdet(np.array(slopes) / (2 * steps[:, None])).logabsdet
    return values(x), log_density(target.model(), jacobian=True)(point(x)) - log_jacobian
