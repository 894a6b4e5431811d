import numpy as np
from scipy import stats

from bayeszoo.analytic import importance

TARGET = stats.gumbel_r()


def sample(seed, root=1.0, log_density=lambda x: TARGET.logpdf(x[:, 0])):
    rng = np.random.default_rng(seed)
    return importance.sample(
        log_density, lambda x: {"x": x}, np.zeros(1), np.array([[root]]), rng, 3000, 8000
    )


def test_the_stated_effective_size_bounds_the_real_error():
    runs = [sample(seed) for seed in range(100)]
    z = [
        (importance.reference(run).marginals["x"].mean()[0] - TARGET.mean()) / TARGET.std() * run.ess**0.5
        for run in runs
    ]
    assert abs(np.mean(z)) < 4 / np.sqrt(len(z))
    assert 0.5 < np.std(z) < 1 + 4 / np.sqrt(2 * len(z))


def test_a_poor_first_proposal_is_repaired():
    found = importance.reference(sample(0, root=30.0))
    levels = np.array([[0.05], [0.5], [np.nan], [0.95]])
    assert not found.doubts
    np.testing.assert_allclose(TARGET.cdf(found.marginals["x"].ppf(levels)), levels, atol=2 / found.ess**0.5)
    np.testing.assert_allclose(found.marginals["x"].cdf(TARGET.ppf(levels)), levels, atol=2 / found.ess**0.5)


def test_tails_heavier_than_the_proposals_raise_a_doubt():
    found = sample(0, log_density=lambda x: stats.t.logpdf(x[:, 0], 0.3))
    assert "k-hat" in importance.doubts(found)[0]
    assert found.copies.sum() == 8000
