import re
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from hypothesis import given
from scipy import stats
from scipy.special import gammaln, softmax

import bayeszoo as bz
from bayeszoo.analytic.network.learning import Expectation
from bayeszoo.models.network import tables
from tests.network.brute import agreeing, asia, enumerated, latent_classes, random_directed, seeds, with_gaps

ROWS = pd.DataFrame({"a": list("xxxxyyy"), "b": list("pppqqqp")})
GAPPY = pd.DataFrame({"a": ["x", "x", None, "y", None, "y", "x"], "b": ["p", "p", "p", "q", "q", None, "q"]})


def test_the_posterior_is_the_prior_plus_the_counts():
    model = bz.BayesianNetwork("a -> b", concentration={"b": 0.5}).fit(ROWS, sample_weight=[1] * 6 + [3])
    assert model.posterior_["a"].alpha.tolist() == [5, 6]
    assert model.posterior_["b"]["y",].alpha.tolist() == [3.5, 2.5]
    assert model.query("b", {"a": "x"})["p"] == pytest.approx(3.5 / 5)
    assert model.point_estimates().loc["b[x, p]"].tolist() == pytest.approx([3 / 4, 2.5 / 3, 3.5 / 5])


def test_the_evidence_is_the_product_of_successive_predictions():
    frame, model = asia().sample(15, random_state=0), bz.BayesianNetwork(asia().edges, states=asia().states)
    total = model.fit(frame.head(0)).score(frame.head(1))
    for k in range(len(frame) - 1):
        total += model.partial_fit(frame[k : k + 1]).score(frame[k + 1 : k + 2])
    assert model.fit(frame).log_evidence_ == pytest.approx(total)


def test_the_evidence_ranks_structures_and_bdeu_ties_equivalent_ones():
    frame = asia().sample(2000, random_state=0)[["smoke", "bronc", "dysp"]]
    edges = {
        "true": "smoke -> bronc -> dysp",
        "reversed": "dysp -> bronc -> smoke",
        "none": [],
        "v": "smoke -> dysp",
    }
    fits = {
        name: bz.BayesianNetwork(value, equivalent_sample_size=5).fit(frame) for name, value in edges.items()
    }
    assert fits["true"].log_evidence_ == pytest.approx(fits["reversed"].log_evidence_, rel=1e-12)
    assert list(bz.compare(fits).index[2:]) == ["v", "none"]


@pytest.mark.parametrize("frame", [ROWS, GAPPY])
def test_partial_fit_meets_new_states(frame):
    pieces, whole = (bz.BayesianNetwork("a -> b", method="analytic") for _ in range(2))
    pieces.partial_fit(frame[3:6]).partial_fit(frame[:3]).partial_fit(frame[6:])
    pd.testing.assert_frame_equal(pieces.summary(), whole.fit(frame).summary())


def test_an_interval_on_a_query():
    model = bz.BayesianNetwork("a -> b", random_state=0).fit(ROWS)
    for asked in ({"evidence": {"a": "x"}}, {"do": {"a": "x"}}):
        _, _, low, high = model.query_interval("b", **asked, ci_prob=0.8).loc["p"]
        assert stats.beta(4, 2).cdf([low, high]) == pytest.approx([0.1, 0.9], abs=4.5 * np.sqrt(0.09 / 4000))
    with pytest.raises(bz.InputError, match="gibbs"):
        model.set_params(method="analytic").fit(GAPPY).query_interval("b")


@given(seeds)
def test_expected_counts_match_enumeration_and_em_climbs(seed):
    truth, factors = random_directed(seed, zeros=0, most=4)
    frame = with_gaps(truth.sample(15, random_state=seed), 0.3, seed).dropna(how="all")
    model = bz.BayesianNetwork(truth.edges, states=truth.states_, method="analytic", random_state=0).fit(
        frame
    )
    (states, logs), expected = enumerated(factors), [np.zeros(values.shape) for _, values in factors]
    for _, row in frame.iterrows():
        for x, p in zip(
            states, softmax(np.where(agreeing(states, row.dropna()), logs, -np.inf)), strict=True
        ):
            for (scope, _), counts in zip(factors, expected, strict=True):
                counts[tuple(x[v] for v in scope)] += p
    if len(model._cases.gaps):
        field = truth._current().network.field
        log_likelihood, counts = Expectation(field, model._cases, 1e9)(field.values)
        np.testing.assert_allclose(counts, np.concatenate([part.ravel() for part in expected]), atol=1e-10)
        assert log_likelihood == pytest.approx(truth.score_samples(frame).sum())
        assert np.all(np.diff(model.objective_history_) > -1e-9)


def test_em_finds_a_hidden_node_and_given_tables_name_its_states():
    truth, frame = latent_classes(3000)
    free = bz.BayesianNetwork(truth.edges, states={"h": 2}, method="analytic", random_state=0).fit(frame)
    assert free.score(frame) >= truth.score(frame)
    assert not hasattr(free, "log_evidence_")
    # A class's share has a standard error of about 0.01 here.
    assert truth.set_params(method="analytic", random_state=0).fit(frame).query("h")[0] == pytest.approx(
        0.35, abs=0.04
    )


def completions(frame):
    """The exact posterior mean of every entry, and each completion's counts, by summing over the missing cells."""
    choices = [
        [(a, b) for a, b in product("xy", "pq") if pd.isna(r.a) or r.a == a if pd.isna(r.b) or r.b == b]
        for r in frame.itertuples()
    ]
    logs, means = [], []
    for rows in product(*choices):
        pairs = np.array([[rows.count((a, b)) for b in "pq"] for a in "xy"])
        counts = np.vstack([pairs.sum(axis=1), pairs]) + 1.0
        logs.append(gammaln(counts).sum() - gammaln(counts.sum(axis=1)).sum())
        means.append((counts / counts.sum(axis=1, keepdims=True)).ravel())
    return softmax(logs) @ means


def test_gibbs_with_gaps_matches_the_sum_over_completions():
    model = bz.BayesianNetwork("a -> b", random_state=0, draws=2500).fit(GAPPY)
    summary = model.summary()
    assert model.method_ == "gibbs"
    assert np.all(np.abs(summary["mean"] - completions(GAPPY)) < 4.5 * summary["mcse_mean"])


def test_the_pymc_models_have_the_joint_density():
    model = bz.BayesianNetwork("a -> b", concentration=2.0, method="analytic").fit(GAPPY)
    a, b, filled = np.array([0.3, 0.7]), np.array([[0.6, 0.4], [0.1, 0.9]]), {"a": [1, 0], "b": [1]}
    rows = [(0, 0), (0, 0), (1, 0), (1, 1), (0, 1), (1, 1), (0, 1)]
    likelihood = sum(np.log(a[i] * b[i, j]) for i, j in rows)
    field, cases, weights = model.network_.field, model._cases, np.r_[2 * a, 3 * b[0], b[1]]
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        plain = pm.model.transform.conditioning.remove_value_transforms(model.to_pymc(GAPPY)).compile_logp()
        compact = tables.compact_model(
            field, model.prior_.concentration, cases.counts, cases.gaps
        ).compile_logp()
    prior = sum(stats.dirichlet([2, 2]).logpdf(row) for row in (a, *b))
    assert plain({"a": a, "b": b, "a_missing": filled["a"], "b_missing": filled["b"]}) == pytest.approx(
        prior + likelihood
    )
    missing = [{(-1, 0): 1, (-1, 1): 0, (1, -1): 1}[tuple(row)] for row in cases.gaps]
    prior = stats.loggamma(2).logpdf(np.log(weights)).sum()
    assert compact({"log_weight": np.log(weights), "missing": missing}) == pytest.approx(prior + likelihood)


def test_gibbs_agrees_with_em_and_with_the_closed_form():
    frame = asia().sample(400, random_state=0)
    for data, method in ((with_gaps(frame, 0.1), "auto"), (frame, "gibbs")):
        bz.assert_agrees(
            bz.BayesianNetwork(asia().edges, states=asia().states, method=method, random_state=0, draws=1500),
            data,
        )


@pytest.mark.slow
def test_the_twins_agree_with_a_hidden_node():
    truth, frame = latent_classes(1000)
    bz.assert_agrees(bz.BayesianNetwork(truth.edges, states={"h": 2}, random_state=0), frame)


def test_a_hidden_node_that_the_data_do_not_determine_does_not_accuse_the_sampler():
    frame = pd.DataFrame({"x": [0] * 20 + [1] * 10})
    report = bz.check(bz.BayesianNetwork("h -> x", states={"h": 2}, draws=1000, random_state=0), frame)
    assert report.verdict == "inconclusive"
    assert "do not determine the tables around 'h'" in report.reason


def test_with_gaps_the_page_gives_the_intervals_of_the_draws():
    frame = pd.DataFrame({"a": ["x", "y"] * 10 + [None] * 180, "b": ["p"] * 200})
    report = bz.check(bz.BayesianNetwork("a -> b", draws=1000, random_state=0), frame)
    shown = re.search(r'(?s)<h2>Estimates.*?data-column="sd"[^>]*>([\d.]+)', report.to_html())
    # Only twenty rows speak of a, which makes it Beta(11, 11); EM counts 200. A fifth is five errors of 400 draws.
    assert float(shown[1]) == pytest.approx(stats.beta(11, 11).std(), rel=0.2)


def test_a_constant_column_is_no_stuck_chain():
    bz.assert_agrees(bz.BayesianNetwork("a -> b, c -> b", draws=1000, random_state=0), GAPPY.assign(c="same"))


def test_supplied_tables_are_judged():
    model = bz.BayesianNetwork("a -> b", random_state=0)
    idata = bz.BayesianNetwork("a -> b", random_state=1).fit(ROWS).idata_["posterior"].to_dataset()
    shuffled = idata.rename(b="theta").isel(b_states=[1, 0]).transpose("b_states", ...)
    assert bz.check(model, ROWS, idata=shuffled, names={"b": "theta"}).verdict == "agree"
    assert bz.check(model, ROWS.assign(b=list("qqqqppp")), idata=idata).verdict == "disagree"
    with pytest.raises(bz.InputError, match="fit the network first"):
        bz.check(model, ROWS, evidence={"a": "x"})


@pytest.mark.slow
def test_stock_samplers_reach_the_sum_over_completions():
    import arviz as az

    with bz.BayesianNetwork("a -> b").to_pymc(GAPPY):
        idata = pm.sample(1000, tune=300, chains=2, cores=1, random_seed=0, nuts_sampler="pymc", quiet=True)
    summary = az.summary(idata, ["a", "b"], round_to="none")
    assert np.all(np.abs(summary["mean"] - completions(GAPPY)) < 4.5 * summary["mcse_mean"])


def test_predictions_for_arviz_have_the_rows_likelihood():
    model = bz.BayesianNetwork("a -> b", random_state=0, draws=200).fit(ROWS)
    idata = model.add_predictive()
    a, b = (idata["posterior"][name].to_numpy() for name in "ab")
    np.testing.assert_allclose(idata["log_likelihood"]["X"][..., 3], np.log(a[..., 0] * b[..., 0, 1]))
    assert idata["posterior_predictive"]["X"].shape == (4, 200, 7, 2)


@pytest.mark.parametrize(
    ("options", "frame", "message"),
    [
        ({"edges": "a -> bb"}, ROWS, "no column for the node 'bb'. Did you mean 'b'"),
        ({"edges": "a -> b", "states": {"a": ["x", "z"]}}, ROWS, "column 'a', row 4, is 'y'"),
        ({"edges": "a -> b"}, ROWS.assign(c=np.linspace(0, 1, 7)), "Bin the column"),
        ({"edges": []}, pd.DataFrame({"id": range(50)}), "If it is an ID"),
        ({"edges": "a -> b", "method": "nuts"}, GAPPY, "method='gibbs'"),
        ({"edges": "a -> b", "concentration": 0}, ROWS, "above 0"),
        ({"edges": ["ab"]}, ROWS, "pairs"),
        ({"edges": "a -> b"}, ROWS.assign(b=None), "holds no value"),
    ],
)
def test_bad_input_is_named(options, frame, message):
    with pytest.raises(bz.InputError, match=message):
        bz.BayesianNetwork(**options).fit(frame)


def test_labels_survive_saving(tmp_path):
    frame = pd.DataFrame({"a/b": [True, False, True], "größe": [3, 10, 3], 7: ["水", "x/y", "水"]})
    model = bz.BayesianNetwork([("a/b", "größe"), ("größe", 7)]).fit(frame)
    model.save(tmp_path / "model.nc")
    loaded = bz.load(tmp_path / "model.nc")
    assert repr(loaded.marginals({7: "水"})) == repr(model.marginals({7: "水"}))
    assert loaded.partial_fit(frame).posterior_["a/b"].alpha.tolist() == [3, 5]


def test_given_tables_are_saved_without_a_fit(tmp_path):
    asia().save(tmp_path / "model.nc")
    assert bz.load(tmp_path / "model.nc").marginals() == asia().marginals()


def test_tables_that_nuts_samples_apart_agree_with_the_exact_posterior(monkeypatch):
    monkeypatch.setattr("bayeszoo.models.network.tables._ENTRIES_A_RUN", 8)
    network = asia()
    frame = network.sample(300, random_state=0)
    bz.assert_agrees(bz.BayesianNetwork(network.edges, states=network.states_, random_state=0), frame)
