"""What the base classes promise, shown on the conjugate models."""

import pickle
import subprocess
import sys
import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayeszoo as bz
from bayeszoo.registry import CONCEPTS

CONJUGATE = pytest.mark.parametrize("cls", [c.load() for c in CONCEPTS.values() if c.family == "groups"])
RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(3, 60)


@CONJUGATE
def test_sampled_fits_serve_arviz_and_predict_like_exact_ones(cls):
    data = cls._example().arguments
    exact, sampled = (cls(method=method, random_state=0).fit(**data) for method in ("analytic", "nuts"))
    idata = sampled.add_predictive()
    (pointwise,) = idata["log_likelihood"].data_vars.values()
    assert pointwise.shape == (4, 1000, exact.n_rows_)
    assert az.plot_ppc_dist(idata, kind="ecdf", num_samples=5).get_viz("figure").axes

    # The mean of 4,000 likelihoods, of which at least a quarter are effective.
    likelihood = np.exp(pointwise.to_numpy())
    error = likelihood.std(axis=(0, 1)) / np.sqrt(1000)
    assert np.all(
        np.abs(np.exp(sampled.score_samples(**data)) - np.exp(exact.score_samples(**data))) < 5 * error
    )
    predictive = exact.predictive()
    for model in (exact, sampled):
        new = model.sample(4000)
        assert np.all(np.abs(new.mean(axis=0) - predictive.mean()) < 5 * predictive.std() / np.sqrt(1000))


def test_loo_matches_arviz_and_refitting_without_each_row():
    model = bz.GammaPoisson(1, 0.1, method="nuts", random_state=0).fit(COUNTS)
    ours, theirs = bz.compare({"a": model}).loc["a"], az.loo(model.add_predictive(), reff=1)
    refits = sum(bz.GammaPoisson(1, 0.1).fit(np.delete(COUNTS, k)).score([y]) for k, y in enumerate(COUNTS))
    assert [ours["elpd"], ours["se"]] == pytest.approx([theirs.elpd, theirs.se])
    # The Monte Carlo error is about sqrt(parameters * 2 / effective draws), or 0.04.
    assert ours["elpd"] == pytest.approx(refits, abs=0.2)


def test_compare_refuses_other_data_even_with_the_same_statistics():
    with pytest.raises(bz.InputError, match="different data"):
        bz.compare({"a": bz.Gaussian().fit([0, 3, 3]), "b": bz.Gaussian().fit([1, 1, 4])})
    with pytest.raises(bz.InputError, match="same order"):
        bz.compare({"a": bz.GammaPoisson().fit(COUNTS), "b": bz.GammaPoisson().fit(COUNTS[::-1])}, by="loo")


def test_rows_that_changed_or_are_gone_are_noticed():
    rows = COUNTS.copy()
    model = bz.GammaPoisson().fit(rows)
    copy = pickle.loads(pickle.dumps(model))
    rows[0] += 1
    with pytest.raises(bz.InputError, match="differ from those of the fit"):
        model.add_predictive()
    with pytest.raises(bz.InputError, match="does not hold its rows"):
        copy.add_predictive()
    assert "log_likelihood" in copy.add_predictive(COUNTS)


def test_a_failed_call_leaves_the_model_as_it_was():
    model = bz.GammaPoisson().fit(COUNTS)
    before = model.summary()
    for call in (model.fit, model.partial_fit):
        with pytest.raises(bz.InputError):
            call(np.append(np.ones(50_000), -1))
    pd.testing.assert_frame_equal(model.summary(), before)
    with pytest.raises(NotFittedError):
        bz.GammaPoisson().summary()


def test_groups_may_appear_late_or_have_no_rows():
    groups = np.repeat(["late", "early"], 20_000)[::-1]
    assert list(bz.GammaPoisson().fit(np.ones(40_000), groups=groups).summary().index) == [
        "rate[early]",
        "rate[late]",
    ]
    declared = pd.Categorical(["b"], ["b", "a"])
    assert bz.BetaBernoulli().fit([1], groups=declared).summary()["mean"].to_dict() == {
        "p[b]": 2 / 3,
        "p[a]": 0.5,
    }


def test_an_unknown_group_gets_the_nearest_name():
    with pytest.raises(bz.InputError, match="Did you mean 'north'"):
        bz.GammaPoisson().fit([1, 2], groups=["north", "south"]).predict(["North"])


@pytest.mark.parametrize(
    ("name", "values", "is_data"),
    [
        ("case", np.arange(1, 31), False),
        ("patient", np.arange(5001, 5031), False),
        ("order_no", np.arange(30) ** 2, False),
        ("year", np.arange(1990, 2020), True),
        ("age", np.arange(20, 50), True),
        ("visits", np.arange(30) ** 2, True),
    ],
)
def test_an_identifier_is_not_fitted_unnoticed(name, values, is_data, recwarn):
    bz.Gaussian().fit(pd.DataFrame({name: values, "x": np.sin(np.arange(30))}))
    assert [name in str(found.message) for found in recwarn] == ([] if is_data else [True])


def test_the_description_says_when_the_prior_supplies_much():
    assert "the prior supplies up to 50%" in bz.BetaBernoulli().fit([1, 0])._describe().notes[0]
    assert not bz.BetaBernoulli().fit([1, 0] * 50)._describe().notes


def test_pipelines_and_cross_validation():
    scores = cross_val_score(make_pipeline(StandardScaler(), bz.Gaussian()), RNG.normal(size=(900, 2)), cv=3)
    # Each row's log density has an sd of 1.
    np.testing.assert_allclose(scores, -np.log(2 * np.pi * np.e), atol=5 / np.sqrt(300))


@pytest.mark.parametrize(
    ("cls", "rows"),
    [
        (bz.BetaBernoulli, lambda: RNG.random(4_000_000) < 0.3),
        (bz.GammaPoisson, lambda: RNG.poisson(3, 2_000_000).astype(np.int32)),
        (bz.DirichletMultinomial, lambda: RNG.integers(5, size=2_000_000)),
        (bz.Gaussian, lambda: pd.DataFrame(RNG.normal(size=(500_000, 4)).astype(np.float32))),
    ],
)
def test_the_pass_needs_at_most_a_quarter_of_the_input(cls, rows):
    data = rows()
    cls().fit(data[:20_000])
    tracemalloc.start()
    cls().fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.asarray(data).nbytes / 4


def test_a_script_without_a_main_guard_gives_one_result_on_any_number_of_cores(tmp_path, monkeypatch):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing; multiprocessing.set_start_method('spawn')\n"
        "import bayeszoo as bz\n"
        "print(bz.GammaPoisson(method='nuts', random_state=5).fit([1, 2]).summary().to_csv())\n"
    )
    here = bz.GammaPoisson(method="nuts", random_state=5).fit([1, 2]).summary().to_csv()
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert subprocess.check_output([sys.executable, script], text=True).strip() == here.strip()


@pytest.mark.slow
@CONJUGATE
def test_pymcs_own_sampler_on_the_row_by_row_model_agrees(cls):
    data = cls._example().arguments
    with cls().to_pymc(**data):
        idata = pm.sample(1500, tune=600, chains=2, cores=1, nuts_sampler="pymc", random_seed=0, quiet=True)
    bz.assert_agrees(cls(random_state=0), **data, idata=idata)
