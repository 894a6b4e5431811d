"""The forms in which users give edges, tables, variables and states."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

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


def test_set_params_takes_up_an_edit_inside_a_table():
    table = np.array([0.2, 0.8])
    models = {"tables": bz.BayesianNetwork([], {"a": table}), "factors": bz.MarkovRandomField({"a": table})}
    assert [model.query("a")[0] for model in models.values()] == pytest.approx([0.2, 0.2])
    table[:] = 0.5
    for name, model in models.items():
        assert model.set_params(**{name: getattr(model, name)}).query("a")[0] == pytest.approx(0.5)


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
