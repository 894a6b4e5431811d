"""The forms in which users give edges, tables, variables and states."""

from collections import defaultdict

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bayeszoo as bz

EDGES = [("b", "x"), ("a", "c"), ("b", "c")]
COUNTS = np.array([[[9, 1], [8, 2]], [[1, 9], [0, 10]]])
ROWS = pd.DataFrame(np.array(["no", "yes"])[list(np.ndindex(2, 2, 2))], columns=list("abc"))
ROWS = ROWS.loc[ROWS.index.repeat(COUNTS.ravel())].reset_index(drop=True)
TABLES = {"b": [0.5, 0.5], "x": np.eye(2), "a": [0.5, 0.5], "c": COUNTS / 10}
STATES = dict.fromkeys("ab", ("no", "yes"))
CROSSED = pd.crosstab([ROWS.b, ROWS.a], ROWS.c, normalize="index")
LABELLED = {
    "crosstab": CROSSED,
    "transposed": CROSSED.T,
    "unnamed columns": CROSSED.rename_axis(columns=None),
    "no names": CROSSED.swaplevel().rename_axis(index=[None, None], columns=None),
    "value counts": ROWS.groupby(["b", "a"]).c.value_counts(normalize=True),
    "nested": {b: CROSSED.loc[b] for b in STATES["b"]},
}


@pytest.mark.parametrize("form", LABELLED)
def test_levels_are_matched_by_name(form):
    table = bz.BayesianNetwork(EDGES, TABLES | {"c": LABELLED[form]}, STATES).tables_["c"]
    np.testing.assert_allclose(table.aligned(dict.fromkeys("abc", ("no", "yes"))), COUNTS / 10)


@pytest.mark.parametrize(
    "table", [CROSSED.rename_axis(["b", "x"]), CROSSED.rename_axis(["b", "b"]), CROSSED.xs("no", level="a")]
)
def test_levels_that_name_another_family_are_refused(table):
    with pytest.raises(bz.InputError, match=r"must span \['a', 'b', 'c'\], but its levels"):
        bz.BayesianNetwork(EDGES, TABLES | {"c": table}, STATES).marginals()


def test_a_digraph_keeps_the_order_of_the_parents():
    for graph in (nx.DiGraph(EDGES), bz.BayesianNetwork(EDGES, TABLES).to_networkx()):
        assert bz.BayesianNetwork(graph, TABLES).query("c", {"a": 0, "b": 1})[0] == pytest.approx(0.8)


def test_a_saved_digraph_keeps_that_order(tmp_path):
    graph, rows = nx.DiGraph(EDGES), ROWS.assign(x="one")
    bz.BayesianNetwork(graph).fit(rows).save(tmp_path / "net.nc")
    found = bz.load(tmp_path / "net.nc").partial_fit(rows).tables_["c"]
    assert found.variables == ("a", "b", "c")
    np.testing.assert_allclose(found.values, (2 * COUNTS + 1) / 22)
    bz.BayesianNetwork(graph, TABLES).save(tmp_path / "given.nc")
    assert bz.load(tmp_path / "given.nc").query("c", {"a": 0, "b": 1})[0] == pytest.approx(0.8)


def test_a_set_of_edges_needs_tables_that_name_their_parents():
    for table in (TABLES["c"], LABELLED["no names"]):
        with pytest.raises(bz.InputError, match="set of edges has no order"):
            bz.BayesianNetwork(set(EDGES), TABLES | {"c": table}).marginals()
    model = bz.BayesianNetwork(set(EDGES), TABLES | {"c": CROSSED}, STATES)
    assert model.query("c", {"a": "no", "b": "yes"})["no"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    "form", [np.array, list, pd.Series, lambda row: dict(enumerate(row)), lambda row: np.array(row, object)]
)
def test_an_edit_inside_a_table_takes_effect(form):
    table = form([0.2, 0.8])
    models = [bz.BayesianNetwork([], {"a": table})]
    if not isinstance(table, dict):
        models += [bz.MarkovRandomField({"a": table}), bz.MarkovRandomField([("a", table)])]
    for model in models:
        assert model.query("a")[0] == pytest.approx(0.2)
        assert model._current() is model._current()
    table[0], table[1] = 0.6, 0.4
    assert [model.query("a")[0] for model in models] == pytest.approx([0.6] * len(models))
    table[0] = -1.0
    for model in models:
        with pytest.raises(bz.InputError, match="at least 0"):
            model.query("a")


def test_edits_of_rows_states_and_graphs_take_effect():
    rows = defaultdict(lambda: None, {"x": [1, 0], "y": [0, 1]})  # This cannot be pickled.
    model = bz.BayesianNetwork("a -> b", {"a": [0.2, 0.8], "b": rows}, {"a": ["x", "y"]})
    assert model.query("b")[0] == pytest.approx(0.2)
    rows["y"].reverse()
    assert model.query("b")[0] == pytest.approx(1)
    model = bz.BayesianNetwork(nx.DiGraph(), {"a": [0.2, 0.8], "b": [0.5, 0.5]}, {"a": ["x", "y"]})
    assert model.query("a")["x"] == pytest.approx(0.2)
    model.states["a"].reverse()
    assert model.query("a")["x"] == pytest.approx(0.8)
    model.edges.add_edge("a", "b")
    with pytest.raises(bz.InputError, match="must have the shape"):
        model.query("a")


def test_a_factor_or_a_table_from_a_file_refuses_an_edit_but_a_clones_takes_it(tmp_path):
    bz.BayesianNetwork([], {"a": bz.Factor({"a": [0, 1]}, [0.2, 0.8])}).to_bif(tmp_path / "a.bif")
    read = bz.read_network(tmp_path / "a.bif")
    for table in (read.tables["a"], read.tables_["a"].values):
        with pytest.raises(ValueError, match="read-only"):
            table[:] = 0.5
    network, field = clone(read), clone(read.to_markov_field())
    for model, table in ((network, network.tables["a"]), (field, field.factors[0].values)):
        assert model.query("a")["0"] == pytest.approx(0.2)
        table[:] = 0.5
        assert model.query("a")["0"] == pytest.approx(0.5)


@pytest.mark.parametrize("declared", [False, True])
def test_a_date_is_a_state(declared):
    first, second = days = pd.to_datetime(["2024-01-01", "2024-01-02"])
    frame = pd.DataFrame({"day": days.repeat(2), "sold": [0, 0, 1, 1]})
    model = bz.BayesianNetwork("day -> sold", states={"day": list(days)} if declared else None).fit(frame)
    for asked in (
        {"evidence": {"day": second}},
        {"do": {"day": second}},
        {"soft": {"day": {first: 0, second: 1}}},
    ):
        assert model.query("sold", **asked)[1] == pytest.approx(0.75)


def test_a_tuple_that_names_a_node_is_one_variable():
    model = bz.MarkovRandomField({edge: [[3, 1], [1, 3]] for edge in nx.grid_2d_graph(1, 3).edges})
    assert model.query((0, 1), {(0, 0): 1})[1] == pytest.approx(0.75)
    assert model.query(((0, 1), (0, 2)))[1, 1] == pytest.approx(0.375)
    assert model.d_separated((0, 0), (0, 2), given=(0, 1))
    bz.plot_network(model, variables=(0, 0))
