"""The blocked Gibbs twin, and whether the check tells good draws from bad."""

from itertools import combinations

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from hypothesis import given, settings
from scipy import stats
from scipy.special import logsumexp, softmax

import bayeszoo as bz
from bayeszoo.core.network.field import ImpossibleEvidence
from bayeszoo.core.network.support import dispersed
from bayeszoo.estimators.network.sampled import as_query
from bayeszoo.models.network import forward, queries
from tests.network.brute import (
    agreeing,
    asia,
    enumerated,
    ising,
    leaves_observed,
    random_directed,
    random_undirected,
    seeds,
    some_states,
)

SYMPTOMS = {"xray": "yes", "dysp": "yes"}


def query_of(model, evidence=None, soft=None):
    return as_query(model._pose(evidence, soft, None)[0], model.block_size)


def largest_block(model, evidence):
    query = query_of(model, evidence)
    return max(map(len, queries.Sweeper(query, query.tables).blocks))


@pytest.mark.parametrize("make", [random_directed, random_undirected])
@settings(max_examples=3)
@given(seed=seeds)
def test_both_pymc_models_have_the_joint_density(make, seed):
    (model, factors), rng = make(seed, zeros=0), np.random.default_rng(seed)
    first, *others = model.states_
    evidence, soft = (
        dict.fromkeys(others[:1], 0),
        {first: np.r_[1, rng.random(len(model.states_[first]) - 1)]},
    )
    states, logs = enumerated([*factors, ([first], soft[first])])
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        plain = model.to_pymc(evidence=evidence, soft=soft).compile_logp()
        compact = queries.compact_model(query_of(model, evidence, soft)).compile_logp()
    for k in rng.choice(np.flatnonzero(agreeing(states, evidence)), 5):
        free = {v: states[k][v] for v in model.states_ if v not in evidence}
        assert plain(free) == pytest.approx(logs[k])
        assert compact({"state": list(free.values())}) == pytest.approx(logs[k])


@settings(max_examples=100)
@given(seeds)
def test_the_search_for_a_start_fails_just_when_the_evidence_is_impossible(seed):
    (model, factors), rng = random_undirected(seed, zeros=0.5), np.random.default_rng(seed)
    query, (states, logs) = query_of(model, evidence := some_states(model, rng)), enumerated(factors)
    if logs[agreeing(states, evidence)].max() == -np.inf:
        with pytest.raises(ImpossibleEvidence):
            dispersed(query.field, query.tables, query.evidence, 1, rng)
        return
    for start in dispersed(query.field, query.tables, query.evidence, 3, rng):
        assert logs[states.index(dict(zip(model.states_, start, strict=True)))] > -np.inf


def test_blocks_cross_a_deterministic_table_where_single_sites_cannot():
    assert largest_block(asia(), SYMPTOMS) == 3
    assert bz.check(asia(random_state=0), SYMPTOMS).verdict == "agree"
    single = asia(random_state=0, block_size=1, draws=200)
    assert bz.check(single, evidence=SYMPTOMS).verdict == "inconclusive"
    with pytest.warns(bz.ConvergenceWarning, match="do not mix"):
        single.set_params(method="gibbs").query("lung", SYMPTOMS)


@pytest.mark.parametrize("name", ["alarm", "hepar2"])
def test_the_twins_agree_with_every_leaf_observed(shared, name):
    model = bz.read_network(shared / "networks" / f"{name}.bif.gz").set_params(random_state=0)
    evidence = leaves_observed(model)
    assert largest_block(model, evidence) <= (len(model.states_) - len(evidence)) / 3
    report = bz.check(model, evidence=evidence)
    assert report.verdict == "agree", report


def test_the_twins_agree_on_an_ising_grid():
    model = ising(10, 0.3, random_state=0)
    assert largest_block(model, {}) == 12
    report = bz.check(model)
    assert report.verdict == "agree", report


def test_chains_in_different_modes_are_inconclusive(shared):
    grids = bz.read_network(shared / "networks" / "uai" / "Grids_12.uai")
    for model in (grids, ising(8, 1.2)):
        report = bz.check(model.set_params(random_state=0, draws=200))
        assert report.verdict == "inconclusive"
        assert "do not mix" in report.reason


@pytest.mark.parametrize("directed", [True, False])
def test_a_mode_that_dispersed_starts_miss_is_not_missed_in_silence(directed):
    edges = [edge for i in range(60) for edge in (("r", f"c{i}"), (f"c{i}", f"o{i}"))]
    rows = {
        "r": [0.5, 0.5],
        "c": [[0.25] * 4, [0.97, 0.01, 0.01, 0.01]],
        "o": [[0.6, 0.4], *[[0.4, 0.6]] * 3],
    }
    tables = {node: rows[node[0]] for edge in edges for node in edge}
    model = bz.BayesianNetwork(edges, tables, random_state=0, draws=100)
    model = model if directed else model.to_markov_field()
    evidence = {f"o{i}": 0 for i in range(60)}
    assert model.query("r", evidence)[1] > 0.9999
    assert bz.check(model, evidence=evidence).verdict == "inconclusive"
    with pytest.warns(bz.ConvergenceWarning, match="do not mix on r="):
        model.set_params(method="gibbs").query("r", evidence)
    with pytest.warns(bz.ConvergenceWarning, match="an unknown error"):
        model.log_probability(evidence)


def test_a_phase_of_many_weak_bonds_is_not_missed_in_silence():
    """Each pair of nodes gains a little if both take state 0 of 60. That pays only once most of them do."""
    size, states, bond = 30, 60, 0.31
    table = np.exp(bond * np.diag(np.arange(states) == 0))
    model = bz.MarkovRandomField(
        dict.fromkeys(combinations(range(size), 2), table), method="gibbs", random_state=0, draws=50, tune=10
    )
    zeros = np.arange(size + 1)
    shares = softmax(stats.binom.logpmf(zeros, size, 1 / states) + bond * zeros * (zeros - 1) / 2)
    assert shares @ zeros / size > 0.99
    with pytest.warns(bz.ConvergenceWarning, match="do not mix"):
        assert model.query(0)[0] > 0.25  # Chains from dispersed starts alone give 1 in 60.


@pytest.mark.parametrize("make", [random_directed, random_undirected])
@given(seed=seeds)
def test_forward_starts_are_possible_and_keep_the_evidence(make, seed):
    (model, _), rng = make(seed, zeros=0.4), np.random.default_rng(seed)
    query = query_of(model, some_states(model, rng))
    starts, seen = forward.starts(query.field, query.tables, query.evidence, 3, rng), query.evidence >= 0
    assert (starts[:, seen] == query.evidence[seen]).all()
    assert query.field.values[query.field.entries(starts)[:, sorted(query.tables)]].all()


@pytest.mark.parametrize("make", [random_directed, random_undirected])
@given(seed=seeds)
def test_the_weights_of_forward_draws_average_to_the_total(make, seed):
    (model, factors), rng = make(seed, zeros=0.1), np.random.default_rng(seed)
    query, (states, logs) = query_of(model, evidence := some_states(model, rng)), enumerated(factors)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forward, "_GREEDIEST", 1.5)  # Greedier weights are too skewed for a standard error.
        weights = np.exp(forward.draws(query.field, query.tables, query.evidence, 20_000, rng)[1])
    total = np.exp(logsumexp(logs[agreeing(states, evidence)]))
    assert weights.mean() == pytest.approx(total, rel=1e-9, abs=4.5 * weights.std() / len(weights) ** 0.5)


def test_the_same_queries_sample():
    exact, sampled = asia(), asia(method="gibbs", random_state=0, draws=400)
    asked = {"evidence": {"dysp": "yes"}, "soft": {"xray": [0.8, 0.1]}, "do": {"bronc": "no"}}
    error = 4.5 * 0.5 / np.sqrt(3200)  # The draws are nearly independent; this allows for half of them.
    table = sampled.query(["lung", "smoke"], **asked)
    np.testing.assert_allclose(table, exact.query(["lung", "smoke"], **asked), atol=error)
    assert table.equals(sampled.query(["lung", "smoke"], **asked))
    assert sampled.marginals(**asked)["tub"] == pytest.approx(exact.marginals(**asked)["tub"], abs=error)
    assert sampled.most_probable(**asked) == exact.most_probable(**asked)
    # Without a warning, the annealed estimate's standard error is below 0.1.
    assert sampled.log_probability(**asked) == pytest.approx(exact.log_probability(**asked), abs=0.3)


def test_the_sampler_answers_what_the_tree_refuses():
    expected = ising(8, 0.2).query("0_1", {"0_0": 1})[1]
    model = ising(8, 0.2, max_memory=2e-5, random_state=0, draws=300)
    with pytest.raises(bz.InputError, match="gibbs"):
        model.query("0_1", {"0_0": 1})
    found = model.set_params(method="gibbs").predict_proba(pd.DataFrame({"0_0": [1, 1]}), "0_1")
    np.testing.assert_allclose(found[1], expected, atol=4.5 * 0.5 / np.sqrt(2400))


def draws_of(model, evidence=None, seed=0):
    frame = model.sample(8000, evidence, random_state=seed)
    return {
        v: frame[v].map(states.index).to_numpy(copy=True).reshape(4, -1)
        for v, states in model.states_.items()
    }


def test_the_check_passes_exact_draws_and_catches_wrong_ones():
    model = asia(random_state=0)
    good = draws_of(model, SYMPTOMS)
    assert bz.check(model, SYMPTOMS, idata=good).verdict == "agree"
    assert (
        bz.check(model, SYMPTOMS, idata=draws_of(model, {"xray": "yes"}) | {"dysp": good["dysp"]}).verdict
        == "disagree"
    )
    good["either"][0, 0] = 1 - good["either"][0, 0]
    assert "impossible joint state" in bz.check(model, SYMPTOMS, idata=good).reason


def test_supplied_indicators_are_matched_by_label(tmp_path):
    model = asia(random_state=0)
    posterior = asia(random_state=1).given(SYMPTOMS).idata_["posterior"].to_dataset()
    posterior.isel(smoke_states=[1, 0]).rename(smoke="s").to_netcdf(file := tmp_path / "draws.nc")
    assert bz.check(model, pd.Series(SYMPTOMS), idata=file, names={"smoke": "s"}).verdict == "agree"
    with pytest.raises(bz.InputError, match="no variable 'smoke'"):
        bz.check(model, SYMPTOMS, idata=file)


def test_right_marginals_with_a_wrong_joint_disagree():
    coins = bz.BayesianNetwork([], {"a": [0.5, 0.5], "b": [0.5, 0.5]}, method="gibbs", random_state=0)
    assert np.trace(coins.joint(["a", "b"]).values) == pytest.approx(0.5, abs=4.5 * 0.5 / np.sqrt(16_000))
    tied = draws_of(bz.BayesianNetwork("a -> b", {"a": [0.5, 0.5], "b": [[0.6, 0.4], [0.4, 0.6]]}))
    report = bz.check(coins, idata=tied)
    assert report.verdict == "disagree"
    assert "correlation" in report.reason


@pytest.mark.slow
@pytest.mark.parametrize("stock", [True, False])
def test_stock_and_blocked_steps_reach_the_posterior_of_the_plain_model(stock):
    network = asia(random_state=0)
    network.tables["either"] = 0.8 * network.tables["either"] + 0.1
    model = network.to_pymc(evidence=SYMPTOMS)
    step = (
        pm.CategoricalGibbsMetropolis(model.free_RVs, model=model)
        if stock
        else network.gibbs_step(model, SYMPTOMS)
    )
    idata = pm.sample(
        4000,
        step=step,
        model=model,
        chains=4,
        cores=1,
        random_seed=0,
        quiet=True,
        compute_convergence_checks=False,
    )
    bz.assert_agrees(network, SYMPTOMS, idata=idata)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_the_twins_agree_on_random_networks(seed):
    for model, _ in (random_directed(seed, zeros=0.1), random_undirected(seed)):
        evidence = model.sample(1, random_state=seed).iloc[0, :1]
        bz.assert_agrees(model.set_params(random_state=seed), evidence=evidence)
