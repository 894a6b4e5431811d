"""The command line, and the drawing."""

import json
from itertools import combinations

import matplotlib.pyplot as plt
import pytest

import bayeszoo as bz
from bayeszoo.cli.main import run
from bayeszoo.plots.network import plot_network
from tests.network.brute import asia, ising


@pytest.fixture
def file(tmp_path):
    asia().to_bif(tmp_path / "asia.bif")
    return str(tmp_path / "asia.bif")


def as_json(capsys, *arguments, code=0):
    assert run([*map(str, arguments), "--json"]) == code
    return json.loads(capsys.readouterr().out)


def test_query(file, capsys, tmp_path):
    assert run(["query", file, "lung", "--given", "xray=yes", "--plot", str(tmp_path / "a.svg")]) == 0
    assert "yes  0.488711" in capsys.readouterr().out
    assert ">lung<" in (tmp_path / "a.svg").read_text() or "<!-- lung -->" in (tmp_path / "a.svg").read_text()
    found = as_json(capsys, "query", file, "--soft", "xray=0.8,0.1", "--do", "smoke=no")
    assert found["marginals"] == asia().marginals(soft={"xray": [0.8, 0.1]}, do={"smoke": "no"})
    found = as_json(capsys, "query", file, "lung", "xray", "--joint")
    assert found["joint"]["lung=yes, xray=yes"] == pytest.approx(0.055 * 0.98)
    found = as_json(capsys, "query", file, "tub", "--most-probable", "-g", "xray=yes", "--probability")
    assert (found["most_probable"], found["log_probability"]) == ({"tub": "no"}, pytest.approx(-2.2046417))


def test_a_state_may_hold_an_equals_sign(shared, capsys):
    found = as_json(capsys, "query", shared / "networks" / "child.bif.gz", "--given", "CO2Report=>=7.5")
    assert found["marginals"]["CO2Report"][">=7.5"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lugn"], "Did you mean 'lung'"),
        (["--given", "xray=yse"], "Did you mean 'yes'"),
        (["--given", "xray"], "VARIABLE="),
        (["--given", "xray=yes", "--given", "xray=no"], "both as"),
        (["--given", "tub=yes", "--given", "either=no"], "probability 0 to tub=yes, either=no"),
        (["--soft", "xray=1,much"], "soft evidence on 'xray'"),
    ],
)
def test_a_bad_query_is_one_message(file, capsys, arguments, message):
    assert run(["query", file, *arguments]) == 2
    assert message in capsys.readouterr().err


def test_the_page_of_a_query_gives_probabilities_without_intervals():
    report = bz.check(asia().set_params(draws=300, random_state=0), evidence={"xray": "yes"})
    assert report.tables["Exact probabilities"].loc["lung[yes]", "probability"] == pytest.approx(
        0.488711, 1e-5
    )
    assert "89% from" not in report.to_html()


def test_check_and_a_query_that_does_not_mix(file, capsys, tmp_path):
    options = ["--given", "xray=yes", "--seed", 0, "--draws", 300]
    assert as_json(capsys, "check", file, *options, "--report", tmp_path / "a.html")["verdict"] == "agree"
    assert "<h1>bayesian-network" in (tmp_path / "a.html").read_text()
    assert not as_json(capsys, "query", file, *options, "--method", "gibbs", "--block-size", 1, code=3)[
        "converged"
    ]


def test_fit_query_and_predict_keep_labels_that_look_missing(tmp_path, capsys):
    data, new, saved = (tmp_path / name for name in ("data.csv", "new.csv", "model.nc"))
    data.write_text("pain,ill\nNone,no\nMild,no\nNone,no\nSevere,yes\n")
    new.write_text("pain\nSevere\n")
    summary = as_json(capsys, "fit", "bayesian-network", data, "--edges", "pain -> ill", "--save", saved)[
        "summary"
    ]
    assert [7 * summary[f"pain[{state}]"]["mean"] for state in ("None", "Mild", "Severe")] == pytest.approx(
        [3, 2, 2]
    )
    assert as_json(capsys, "query", saved, "pain")["marginals"]["pain"]["None"] == pytest.approx(3 / 7)
    assert run(["predict", str(saved), str(new)]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("Severe,yes,0.333")


def test_a_networks_own_states_survive_the_table_reader(tmp_path, capsys):
    """Left to itself, the reader takes None among numbers for a gap, 0.50 for 0.5 and TRUE for a boolean."""
    states = {"doses": ["None", "1", "2"], "level": ["0.50", "1.00"], "case_id": ["TRUE", "FALSE"]}
    tables = {node: [1 / len(labels)] * len(labels) for node, labels in states.items()}
    network, data, saved = (tmp_path / name for name in ("net.bif", "data.csv", "model.nc"))
    bz.BayesianNetwork([], tables, states).to_bif(network)
    data.write_text(
        "doses,level,case_id,note\nNone,0.50,TRUE,a\n1,0.50,FALSE,b\n2,1.00,TRUE,c\nNone,0.50,TRUE,d\n"
    )
    found = as_json(capsys, "fit", "bayesian-network", data, "--network", network, "--save", saved)
    assert found["columns"] == {"X": list(states)}
    means = [found["summary"][row]["mean"] for row in ("doses[None]", "level[0.50]", "case_id[TRUE]")]
    assert means == pytest.approx([3 / 7, 4 / 6, 4 / 6])
    data.write_text("Doses,level\nNone,0.50\n1,1.00\n2,1.00\n")
    assert run(["predict", str(saved), str(data)]) == 0
    assert capsys.readouterr().out.splitlines()[0].split(",")[2] == "case_id_predicted"


def test_predict_takes_a_state_as_a_typist_might_spell_it(tmp_path, capsys):
    rows = {"Oslo": [0.9, 0.1], "Z\u00fcrich": [0.2, 0.8]}
    tables = {"city": dict.fromkeys(rows, 0.5), "paid": rows}
    bz.BayesianNetwork("city -> paid", tables, {"paid": ["no", "yes"]}).save(saved := tmp_path / "model.nc")
    (new := tmp_path / "new.csv").write_text("City\noslo\nZu\u0308rich\n", encoding="utf-8")
    assert run(["predict", str(saved), str(new)]) == 0
    assert [line.split(",")[1] for line in capsys.readouterr().out.splitlines()[1:]] == ["no", "yes"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bayesian-network", "markov-random-field"])
def test_calibrate(name, capsys):
    assert as_json(capsys, "calibrate", name, "--simulations", 20, "--seed", 0)["verdict"] == "pass"


@pytest.mark.parametrize("model", [asia(), ising(4, 0.3)])
def test_the_drawing_shows_every_node_apart(model):
    evidence = {node: states[0] for node, states in list(model.states_.items())[:1]}
    figure = plot_network(model, evidence)
    texts = figure.axes[0].texts
    shown = [text.get_text() for text in texts]
    for node, table in list(model.marginals(evidence).items())[1:]:
        assert shown[shown.index(node) + 2] == f"{next(iter(table.values())):.1%}"
    assert not any(a.overlaps(b) for a, b in combinations([text.get_window_extent() for text in texts], 2))
    plt.close(figure)


def test_labels_in_a_drawing_stay_text(tmp_path):
    figure = plot_network(bz.BayesianNetwork([], {r"$\nope$": {"<b>": 0.5, "$^$": 0.5}}))
    figure.savefig(tmp_path / "one.svg")
    assert "<b>" not in (tmp_path / "one.svg").read_text().replace("<!-- <b> -->", "")
    plt.close(figure)
