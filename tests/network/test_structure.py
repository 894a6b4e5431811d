from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given

import bayeszoo as bz
from tests.network.brute import asia, enumerated, ising, random_directed, seeds


@given(seeds)
def test_d_separation_is_independence_for_generic_tables(seed):
    (model, factors), rng = random_directed(seed, zeros=0), np.random.default_rng(seed)
    cards = {v: len(labels) for v, labels in model.states_.items()}
    assume(len(cards) > 2 and min(cards.values()) > 1)
    states, logs = enumerated(factors)
    frame = pd.DataFrame(states).assign(p=np.exp(logs), all=0)
    for _ in range(4):
        a, b, *given_ = rng.permutation(list(cards))[: rng.integers(2, len(cards) + 1)].tolist()
        both, first, second, none = (
            frame.groupby(["all", *given_, *extra])["p"].transform("sum") for extra in ([a, b], [a], [b], [])
        )
        assert model.d_separated(a, b, given_) == np.allclose(both * none, first * second, rtol=1e-11, atol=0)


def test_blankets_moralisation_and_separation():
    model = bz.BayesianNetwork(asia().edges)
    assert model.markov_blanket("lung") == {"smoke", "either", "tub"}
    married = set(map(frozenset, model.moral_graph().edges)) - set(map(frozenset, model.to_networkx().edges))
    assert married == {frozenset({"lung", "tub"}), frozenset({"bronc", "either"})}
    grid = ising(3, 0.3)
    assert grid.markov_blanket("0_0") == {"0_1", "1_0"}
    assert grid.d_separated("0_0", "2_2", ["0_1", "1_0"])
    assert not grid.d_separated("0_0", "2_2", "1_1")


def looped():
    rng = np.random.default_rng(0)
    shapes = {"u": (), "a": (2, 2), "b": (2,), "c": (2,), "d": (2,)}
    tables = {node: rng.dirichlet([1, 1], shape) for node, shape in shapes.items()}
    return bz.BayesianNetwork("u -> a -> b -> c -> a, b -> d", tables), tables


def test_a_cycle_is_refused_with_both_ways_out():
    with pytest.raises(bz.InputError, match=r"cycle, a -> b -> c -> a,.*merge.*Markov random field"):
        looped()[0].marginals()


def test_both_ways_out_of_a_cycle_work():
    model, tables = looped()
    joint = np.einsum("u,uca,ab,bc,bd->uabcd", *tables.values())
    np.testing.assert_allclose(model.to_markov_field().joint(list("uabcd")).values, joint / joint.sum())
    merged = model.merge(["a", "b", "c"])
    expected = joint / joint.sum(axis=(1, 2, 3, 4), keepdims=True) * tables["u"].reshape(2, 1, 1, 1, 1)
    np.testing.assert_allclose(merged.query(["u", "a+b+c", "d"]), expected.ravel())
    assert merged.states_["a+b+c"][1] == "0+0+1"


def test_a_merged_node_is_learned_from_its_members_columns():
    frame = pd.DataFrame([*product("xy", "pq"), ("x", "p")], columns=["a", "b"])
    model = bz.BayesianNetwork("a -> b -> a").merge(["a", "b"]).fit(frame)
    assert model.query("a+b").to_dict() == pytest.approx(
        {"x+p": 3 / 9, "x+q": 2 / 9, "y+p": 2 / 9, "y+q": 2 / 9}
    )
