"""The pass over the rows and the conjugate update, which both twins share, against SciPy and NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from bayeszoo.analytic import gaussian
from bayeszoo.analytic.mixture.steps import maximise
from bayeszoo.core import threads
from bayeszoo.core.mixture.conjugate import moments
from bayeszoo.core.mixture.kmeans import kmeans
from bayeszoo.core.mixture.parameters import as_components, as_variables, make_prior
from bayeszoo.core.mixture.parts import sketch
from bayeszoo.core.mixture.rows import as_rows, chunks, merge, score, tally
from bayeszoo.core.mixture.scales import measure
from tests.mixture.support import PRIOR, TYPES, blobs, log_joint, log_likelihood, matrices, random_parameters

seeds = st.integers(0, 2**32 - 1)


@given(
    st.sampled_from(TYPES), st.integers(1, 4), st.integers(1, 11), st.sampled_from([1, 7, 300, 600]), seeds
)
def test_scores_and_statistics_equal_scipys(structure, size, columns, count, seed):
    rng = np.random.default_rng(seed)
    parameters = random_parameters(structure, size, columns, rng)
    parameters["mu"] *= rng.choice([1, 6])
    X = parameters["mu"][rng.integers(size, size=count)] + rng.normal(size=(count, columns))
    rows, components = as_rows(X, rng.random(count)), as_components(structure, parameters)
    shares = softmax(log_joint(structure, parameters, X), axis=1)
    found = score(rows, components, slice(0, count))
    np.testing.assert_allclose(found[0].T, shares, rtol=1e-10, atol=1e-100)
    np.testing.assert_allclose(found[1], log_likelihood(structure, parameters, X), rtol=1e-12, atol=1e-12)

    total = tally(rows, components)
    assert total.log_likelihood == pytest.approx(rows.weights @ found[1], rel=1e-12)
    shares *= rows.weights[:, None]
    offset = X[:, None] - parameters["mu"]
    second = np.einsum("nk,nki,nkj->kij", shares, offset, offset)
    second = np.tril(second) if structure in ("full", "tied") else np.einsum("kii->ki", second)[..., None]
    np.testing.assert_allclose(total.count, shares.sum(axis=0), atol=1e-10)
    np.testing.assert_allclose(total.first, np.einsum("nk,nki->ki", shares, offset), atol=1e-9)
    np.testing.assert_allclose(total.second, second, atol=1e-9)


@pytest.mark.parametrize("structure", TYPES)
def test_missing_cells_are_integrated_out_or_drawn_from_their_conditional(structure):
    rng = np.random.default_rng(1)
    parameters, X = random_parameters(structure, 2, 4, rng), blobs(30, 4, 2, 1, gaps=0.4)[0]
    rows, components = as_rows(X), as_components(structure, parameters)
    np.testing.assert_allclose(
        score(rows, components, slice(0, 30))[1], log_likelihood(structure, parameters, X), atol=1e-12
    )

    first, second = np.zeros((2, 4)), np.zeros((2, 4, 4))
    for x, shares in zip(X, softmax(log_joint(structure, parameters, X), axis=1), strict=True):
        seen = ~np.isnan(x)
        for k, cov in enumerate(matrices(structure, parameters)):
            gain = cov[:, seen] @ np.linalg.inv(cov[np.ix_(seen, seen)])
            offset = gain @ (x - parameters["mu"][k])[seen]
            first[k] += shares[k] * offset
            second[k] += shares[k] * (np.outer(offset, offset) + cov - gain @ cov[seen])
    second = np.tril(second) if structure in ("full", "tied") else np.einsum("kii->ki", second)[..., None]
    expected = tally(rows, components)
    np.testing.assert_allclose(expected.first, first, atol=1e-10)
    np.testing.assert_allclose(expected.second, second, atol=1e-10)

    drawn = [tally(rows, components, int(key)) for key in rng.integers(2**62, size=4000)]
    for field in ("count", "first", "second"):
        values = np.array([getattr(one, field) for one in drawn])
        assert np.all(
            np.abs(values.mean(axis=0) - getattr(expected, field)) <= 4.5 * values.std(axis=0) / 4000**0.5
        )


@pytest.mark.parametrize("structure", TYPES)
@pytest.mark.parametrize("choice", [PRIOR, "flat"])
def test_the_compiled_m_step_is_the_gaussian_mode(structure, choice):
    rows = as_rows(blobs(60, 3, 2, 1)[0])
    prior = make_prior(choice, measure(rows, 2, structure), 2, structure)
    found = tally(
        rows, as_components(structure, random_parameters(structure, 2, 3, np.random.default_rng(0)))
    )
    ours = as_variables(structure, maximise(found, prior.compiled()))
    for name, expected in gaussian.mode(gaussian.update(prior.components, moments(found))).items():
        np.testing.assert_allclose(ours[name], expected, rtol=1e-10)


@pytest.mark.parametrize("key", [-1, 12345])
def test_one_result_on_any_number_of_cores(monkeypatch, key):
    rows = as_rows(blobs(200_000, 3, 4, 1)[0])
    components = as_components("full", random_parameters("full", 4, 3, np.random.default_rng(0)))
    assert len(chunks(rows, components)) > 1
    threaded = tally(rows, components, key)
    monkeypatch.setattr(threads, "cores", lambda: 1)
    for ours, theirs in zip(threaded, tally(rows, components, key), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_tallies_of_parts_add_up():
    X = blobs(100, 2, 2, 1)[0]
    components = as_components("full", random_parameters("full", 2, 2, np.random.default_rng(0)))
    parts = [tally(as_rows(part), components) for part in (X[:30], X[:0], X[30:])]
    for ours, theirs in zip(merge(merge(*parts[:2]), parts[2]), tally(as_rows(X), components), strict=True):
        np.testing.assert_allclose(ours, theirs)


@given(st.integers(1, 9), st.integers(1, 5), seeds)
def test_k_means_reports_the_distortion_of_its_centres(columns, size, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(150, columns)), rng.random(150)
    found = [kmeans(X.T.copy(), weights, size, rounds, seed) for rounds in (1, 10)]
    for centres, distortion in found:
        nearest = np.sum((X[:, None] - centres) ** 2, axis=2).min(axis=1)
        assert distortion == pytest.approx(np.average(nearest, weights=weights))
    assert found[1][1] <= found[0][1] * (1 + 1e-12)


def test_a_sketch_does_not_depend_on_units_even_with_gaps():
    X, units = blobs(5000, 2, 2, 3, gaps=0.1)[0], np.array([1e-6, 1e6])
    plain, scaled = (sketch(as_rows(values), 2, 2, np.random.default_rng(0)) for values in (X, X * units))
    np.testing.assert_allclose(scaled.values / units, plain.values)


def test_a_sketch_keeps_a_tiny_distant_cluster_at_its_true_weight():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    X[500:510] += 200
    sample = sketch(as_rows(X), 2, 2, np.random.default_rng(1))
    assert len(sample.values) <= 1000
    assert sample.weights[sample.values[:, 0] > 100].sum() == pytest.approx(10, rel=0.05)
    assert sample.weights.sum() == pytest.approx(100_000, rel=0.05)
