"""The junction tree against enumeration, and at the edges of floating point and memory."""

import signal
import tracemalloc
from concurrent.futures import Future

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy.special import logsumexp, softmax

import bayeszoo as bz
from bayeszoo.analytic.network import inference
from bayeszoo.core.factor import Factor
from tests.network.brute import (
    agreeing,
    asia,
    enumerated,
    ising,
    random_directed,
    random_undirected,
    seeds,
    some_states,
)


def assert_matches_enumeration(model, factors, rng, do=None):
    evidence = some_states(model, rng)
    soft = {v: 3 * rng.random(len(model.states_[v])) for v in some_states(model, rng) if v not in evidence}
    asked = {"soft": soft, "do": do}
    states, logs = enumerated(factors + [([v], weights) for v, weights in soft.items()])
    logs[~agreeing(states, evidence)] = -np.inf
    if logs.max() == -np.inf:
        assert model.log_probability(evidence, **asked) == -np.inf
        for method in (model.marginals, model.most_probable):
            with pytest.raises(bz.InputError, match="impossible"):
                method(evidence, **asked)
        return
    p, expected = softmax(logs), logsumexp(logs) - logsumexp(enumerated(factors)[1])
    assert model.log_probability(evidence, **asked) == pytest.approx(expected, abs=1e-9)
    for v, table in model.marginals(evidence, **asked).items():
        assert table == pytest.approx({s: p[agreeing(states, {v: s})].sum() for s in table}, abs=1e-11)
    keep = rng.permutation(list(model.states_))[:3].tolist()
    for cell, answer in model.query(keep, evidence, **asked).items():
        wanted = dict(zip(keep, np.atleast_1d(cell), strict=True))
        assert answer == pytest.approx(p[agreeing(states, wanted)].sum(), abs=1e-11)
    assert logs[states.index(model.most_probable(evidence, **asked))] == pytest.approx(logs.max())


@pytest.mark.parametrize(
    "planning", [inference.PLANNING_WORK, 0], ids=["whole tree", "a tree for each query"]
)
@settings(max_examples=40)
@given(seed=seeds)
def test_queries_match_enumeration(planning, seed):
    rng = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "PLANNING_WORK", planning)
        assert_matches_enumeration(*random_directed(seed, most=5), rng)
        assert_matches_enumeration(*random_undirected(seed), rng)


@given(seeds)
def test_potentials_across_the_whole_range_of_floats(seed):
    assert_matches_enumeration(*random_undirected(seed, spread=700), np.random.default_rng(seed))


@given(seeds)
def test_an_intervention_replaces_the_nodes_table(seed):
    (model, factors), rng = random_directed(seed, most=5), np.random.default_rng(seed)
    do = some_states(model, rng, 0.4)
    cut = [([s[-1]], np.eye(t.shape[-1])[do[s[-1]]]) if s[-1] in do else (s, t) for s, t in factors]
    assert_matches_enumeration(model, cut, rng, do)


@pytest.mark.parametrize(
    "planning", [inference.PLANNING_WORK, 0], ids=["one tree", "a tree for each pattern"]
)
@given(seed=seeds)
def test_many_rows_equal_single_queries(planning, seed):
    model, _ = random_directed(seed)
    frame = model.sample(12, random_state=seed).set_axis(range(100, 112))
    frame = frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "PLANNING_WORK", planning)
        table, scores = model.predict_proba(frame, "v0"), model.score_samples(frame)
    for (label, row), score in zip(frame.iterrows(), scores, strict=True):
        np.testing.assert_allclose(table.loc[label], model.query("v0", row.drop("v0")), atol=1e-12)
        assert score == pytest.approx(model.log_probability(row), abs=1e-10)


def test_large_tables_match_einsum():
    """Past 128 entries a product is cut into runs, which the small networks never reach."""
    rng = np.random.default_rng(0)
    scopes = ["abcde", "cdefg", "aegh", "bfh"]
    tables = [rng.random([5] * len(scope)) for scope in scopes]
    model = bz.MarkovRandomField([(list(scope), table) for scope, table in zip(scopes, tables, strict=True)])
    joint = np.einsum(f"{','.join(scopes)}->abcdefgh", *tables)
    assert list(model.most_probable().values()) == list(np.unravel_index(joint.argmax(), joint.shape))
    np.testing.assert_allclose(
        model.joint(list("hfca")).values, np.einsum("abcdefgh->hfca", joint) / joint.sum()
    )
    np.testing.assert_allclose(
        list(model.marginals()["d"].values()), np.einsum("abcdefgh->d", joint) / joint.sum()
    )


@pytest.mark.parametrize("evidence", [{}, {"dysp": "yes", "xray": "yes"}])
def test_samples_follow_the_joint(evidence):
    model, nodes, size = asia(), ["smoke", "lung", "either", "bronc"], 40_000
    p = model.query(nodes, evidence)
    seen = model.sample(size, evidence, random_state=0).value_counts(nodes, normalize=True)
    assert np.all(np.abs(seen.reindex(p.index, fill_value=0) - p) <= 4.5 * np.sqrt(p * (1 - p) / size))


def test_a_thousand_findings_that_pull_both_ways():
    """Halfway, the odds are 1e-1500, beyond any common scale."""
    tables = {"cause": [0.3, 0.7]} | {i: [[0.999, 0.001], [0.001, 0.999]] for i in range(1000)}
    model = bz.BayesianNetwork([("cause", i) for i in range(1000)], tables)
    evidence = {i: int(i >= 500) for i in range(1000)}
    assert model.marginals(evidence)["cause"][0] == pytest.approx(0.3)
    assert model.query("cause", evidence)[0] == pytest.approx(0.3)
    assert model.log_probability(evidence) == pytest.approx(500 * np.log(0.999 * 0.001))
    assert model.sample(4000, evidence, random_state=0)["cause"].mean() == pytest.approx(0.7, abs=4 * 0.00725)


def test_a_long_chain_answers():
    tables = {0: [0.5, 0.5]} | {i: [[0.9, 0.1], [0.1, 0.9]] for i in range(1, 3000)}
    model = bz.BayesianNetwork([(i, i + 1) for i in range(2999)], tables)
    assert model.query(59, {0: 1})[1] == pytest.approx(0.5 + 0.5 * 0.8**59)
    assert model.log_probability({i: i % 2 for i in range(3000)}) == pytest.approx(
        np.log(0.5) + 2999 * np.log(0.1)
    )


def test_what_cannot_fit_is_refused_before_allocating():
    wide = [(f"p{i}", "child") for i in range(40)]
    tracemalloc.start()
    with pytest.raises(bz.InputError, match="2,199,023,255,552 entries"):
        bz.BayesianNetwork(wide).fit(pd.DataFrame([[0] * 41, [1] * 41], columns=[*dict(wide), "child"]))
    with pytest.raises(bz.InputError, match=r"needs [\d.e+,]+ GB.*method='gibbs'"):
        ising(40, 0.3, max_memory=1).query("0_0")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.slow
def test_ctrl_c_abandons_a_long_pass_and_leaves_the_network_usable():
    model = ising(19, 0.3)
    expected = model.marginals({"0_0": 1})
    question, whole = model._pose({"0_0": 1}, None, None)
    tree = whole._for_all(question.evidence)
    plan = tree.plan(np.inf)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Future, "result", lambda self: signal.raise_signal(signal.SIGINT))
        model.marginals({"0_0": 1})
    assert plan.halt[0]
    assert model.marginals({"0_0": 1}) == expected


def test_the_best_pair_is_not_the_pair_of_bests():
    model = bz.MarkovRandomField({("a", "b"): [[4, 0], [3, 3]]})
    assert np.exp(model.log_partition()) == pytest.approx(10)
    assert model.most_probable() == {"a": 0, "b": 0}
    assert model.query("a")[1] == pytest.approx(0.6)
    assert np.exp(model.log_probability({"a": 1})) == pytest.approx(0.6)


def test_labels_match_by_name():
    assert bz.BayesianNetwork([], {"a": {"True": 0.2, "False": 0.8}}).query("a", {"a": True})["True"] == 1
    assert bz.BayesianNetwork([], {"a": {"TRUE": 0.2, "FALSE": 0.8}}).query("a", {"a": True})["TRUE"] == 1
    assert bz.BayesianNetwork([], {"a": {"None": 0.2, "Mild": 0.8}}).query("a", {"a": None})["None"] == 0.2
    with pytest.raises(bz.InputError, match="The choices are 'yes', 'no'"):
        asia().marginals({"smoke": True})
    with pytest.raises(bz.InputError, match="Did you mean 'smoke'"):
        asia().query("smoek")
    with pytest.raises(bz.InputError, match=r"column 'xray', row 1, is 'yse'.*Did you mean 'yes'"):
        asia().predict(pd.DataFrame({"xray": ["no", "yse"]}), "lung")
    with pytest.raises(bz.InputError, match="Did you mean 'xray'"):
        asia().predict(pd.DataFrame({"x-ray": ["no"]}), "lung")


@pytest.mark.parametrize("method", ["analytic", "gibbs"])
def test_impossible_evidence_names_its_cause(method):
    tables = {"A": [0.5, 0.5], "B": np.eye(2), "C": [[0.9, 0.1], [0.2, 0.8]], "D": [0.5, 0.5]}
    with pytest.raises(bz.InputError, match=r"probability 0 to A=0, B=1\."):
        bz.BayesianNetwork("A -> B -> C", tables, method=method).query("C", {"A": 0, "B": 1, "D": 1})


@pytest.mark.parametrize(
    "table",
    [
        [[0.1, 0.9], [0.9, 0.1]],
        {"hi": [0.9, 0.1], "lo": [0.1, 0.9]},
        {("hi",): {"n": 0.1, "y": 0.9}, ("lo",): {"y": 0.1, "n": 0.9}},
        pd.DataFrame({"n": [0.1, 0.9], "y": [0.9, 0.1]}, ["hi", "lo"]),
        Factor({"B": ["y", "n"], "A": ["hi", "lo"]}, [[0.9, 0.1], [0.1, 0.9]]),
    ],
)
def test_every_form_of_a_table(table):
    model = bz.BayesianNetwork([("A", "B")], {"A": {"lo": 0.8, "hi": 0.2}, "B": table}, {"B": ["y", "n"]})
    assert model.query("B")["y"] == pytest.approx(0.26)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[0.1, 0.8], [0.9, 0.1]], "'B' given A=0 sums to 0.9"),
        ([0.5, 0.5], r"shape \(2, 2\)"),
        ({0: [0.5, 0.5]}, "no row for {'A': 1}"),
        ([[1.5, -0.5], [0.5, 0.5]], "at least 0"),
    ],
)
def test_a_bad_table_is_named(table, message):
    with pytest.raises(bz.InputError, match=message):
        bz.BayesianNetwork([("A", "B")], {"A": [0.5, 0.5], "B": table}).marginals()


def test_a_replaced_table_takes_effect():
    model = asia()
    assert model.query("smoke")["yes"] == 0.5
    model.tables["smoke"] = [0.2, 0.8]
    assert model.query("smoke")["yes"] == pytest.approx(0.2)
