import numpy as np

from bayeszoo.core.em import climb


def slow_climb(start, **options):
    return climb(lambda x: (-(x**2), x), lambda x: 0.99 * x, start, **options)


def test_a_slow_climb_stops_within_tol_of_the_top():
    result = slow_climb(1.0, max_iter=10_000, tol=1e-3)
    assert result.converged
    assert -1e-3 < result.objective < -0.9e-3
    assert result.objective == -(result.parameters**2)


def test_a_resumed_climb_equals_an_unbroken_one():
    resumed = slow_climb(slow_climb(1.0, max_iter=3, tol=0), max_iter=8, tol=0)
    assert resumed.iterations == 8
    np.testing.assert_array_equal(resumed.history, slow_climb(1.0, max_iter=8, tol=0).history)
    assert not resumed.converged
