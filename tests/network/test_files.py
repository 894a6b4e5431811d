"""The readers, against published answers, pyAgrum, round trips and broken files."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeszoo as bz
from bayeszoo.io.network import read_evidence
from tests.network.brute import asia, leaves_observed, random_directed, seeds

BIF = """network n { }
variable A { type discrete [ 2 ] { lo, hi }; }
variable B { type discrete [ 2 ] { y, n }; }
probability ( A ) { table 0.8, 0.2; }
probability ( B | A ) {
  (hi) 0.9, 0.1;
  (lo) 0.1, 0.9;
}
"""
XML = """<BIF><NETWORK>
<VARIABLE><NAME>A</NAME><OUTCOME>lo</OUTCOME><OUTCOME>hi</OUTCOME></VARIABLE>
<VARIABLE><NAME>B</NAME><OUTCOME>y</OUTCOME><OUTCOME>n</OUTCOME></VARIABLE>
<DEFINITION><FOR>A</FOR><TABLE>0.8 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>B</FOR><GIVEN>A</GIVEN>
<TABLE>0.1 0.9 0.9 0.1</TABLE></DEFINITION>
</NETWORK></BIF>"""
UAI = "BAYES\n2\n2 2\n2\n2 0 1\n1 0\n4\n0.1 0.9 0.9 0.1\n2\n0.8 0.2\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(content):
        file = tmp_path_factory.getbasetemp() / "network"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return bz.read_network(file)

    return read


@pytest.mark.parametrize(
    "content",
    [
        BIF,
        BIF.replace("(lo)", "default"),
        BIF.replace("  (hi) 0.9, 0.1;\n  (lo) 0.1, 0.9;", "/* a\n; } */ table 0.1 0.9 0.9 0.1; // }"),
        "\ufeff"
        + BIF.replace("\n", "\r\n").replace("n { }", 'n { property a = "; }"\n property b (1, 2); }'),
        gzip.compress(BIF.encode(), mtime=0),
        BIF.replace("hi", "h\xe9").encode("cp1252"),
        XML,
        UAI,
        UAI.replace("BAYES", "MARKOV"),
    ],
)
def test_rows_are_read_by_label_in_every_format(read, content):
    assert next(iter(list(read(content).marginals().values())[1].values())) == pytest.approx(0.26)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BIF.replace("(lo) 0.1", "(lo) 0.3"), "line 7: The table of 'B' given A=lo sums to 1.2"),
        (BIF.replace("(lo)", "(low)"), "line 7: 'low' is not a state of 'A'. Did you mean 'lo'"),
        (BIF.replace("(lo)", "(hi)"), "line 7: .* repeats"),
        (BIF.replace("  (lo) 0.1, 0.9;\n", ""), r"line 5: .* no row for \(lo\)"),
        (BIF.replace("0.9, 0.1;", "0.9, 0.1"), "line 6: .* semicolon"),
        (BIF.replace("0.8,", "O.8,"), "line 4: Expected a number"),
        (BIF.replace("0.8,", "nan,"), "line 4: .* finite"),
        (BIF.replace("[ 2 ] { y", "[ 3 ] { y"), "line 3: 'B' is declared with 3 states"),
        (BIF.replace("B | A", "B | Z"), "line 5: 'Z' is not a declared variable"),
        (BIF.replace("( A ) { table 0.8, 0.2;", "( A | B ) { default 0.8, 0.2;"), "line 4: .* A -> B -> A"),
        (BIF[:-3], "line 5: This block is cut short"),
        (BIF[: BIF.index("probability ( B")], "line 3: 'B' has no table"),
        (b"\n\x81\x00\x8d", "line 2: This is not text"),
        (gzip.compress(BIF.encode(), mtime=0)[:-12], "Cannot read"),
        ("", "line 1: The file declares no variable"),
        (XML.replace("0.9 0.1<", "0.9<"), "line 6: .* 3 entries but needs 4"),
        (
            XML.replace("<VARIABLE><NAME>B", '<VARIABLE TYPE="decision"><NAME>B'),
            "line 3: 'B' is a decision node",
        ),
        (XML[:-3], "line 7: This is not well-formed"),
        ('<!DOCTYPE BIF [<!ENTITY a "b">]>' + XML, "line 1: .* entity"),
        (UAI.replace("2 0 1", "2 0 5"), "line 5: Expected a variable"),
        (UAI[:-5], "line 10: The file ends"),
        (UAI + "7", "line 11: Expected the end"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(read, content, message):
    with pytest.raises(bz.InputError, match=message):
        read(content)


@settings(max_examples=150)
@given(
    st.sampled_from([BIF, XML, UAI]),
    st.integers(0, 400),
    st.integers(0, 9),
    st.text(' \n;,|(){}[]<>"/*-019ae', max_size=3),
)
def test_a_damaged_file_gives_a_network_or_an_input_error(read, text, place, length, junk):
    place %= len(text)
    try:
        model = read(text[:place] + junk + text[place + length :])
    except bz.InputError as error:
        assert ", line " in str(error)
    else:
        assert all(sum(table.values()) == pytest.approx(1) for table in model.marginals().values())


LABELS = st.text(max_size=6) | st.sampled_from(
    ["table", "property", "default", "a b", "a//b", "/*", '"', "\\", ">=7.5"]
)


@settings(max_examples=60)
@given(
    seeds, st.lists(LABELS, min_size=6, max_size=6, unique=True), st.sampled_from(["out.bif", "out.bif.gz"])
)
def test_bif_round_trips_to_the_last_bit(tmp_path_factory, seed, labels, name):
    plain, file = random_directed(seed)[0], tmp_path_factory.getbasetemp() / name
    new = dict(zip(plain.states_, labels, strict=False))
    model = bz.BayesianNetwork(
        [(new[a], new[b]) for a, b in plain.edges],
        {new[v]: table for v, table in plain.tables.items()},
        {new[v]: labels[: len(states)] for v, states in plain.states_.items()},
    )
    model.to_bif(file)
    for ours, back in zip(model.tables_.values(), bz.read_network(file).tables_.values(), strict=True):
        assert list(back.states.items()) == list(ours.states.items())
        np.testing.assert_array_equal(back.values, ours.values)


def test_the_published_asia_answers():
    model, xray = asia(), {"xray": "yes"}
    published = [0.01, 0.0104, 0.5, 0.055, 0.45, 0.064828, 0.11029004, 0.4359706]
    assert [table["yes"] for table in model.marginals().values()] == pytest.approx(published, abs=1e-12)
    assert model.log_probability(model.most_probable(xray)) == pytest.approx(-3.6522217920023303, abs=1e-12)
    assert model.log_probability(xray | {"lung": "no"}) == pytest.approx(-2.8754627318176693, abs=1e-12)


@pytest.mark.parametrize("name", ["asia.bif.gz", "dialects/asia-agrum.bif", "dialects/asia-javabayes.bif"])
def test_every_dialect_of_asia(shared, name):
    first = [
        next(iter(table.values()))
        for table in bz.read_network(shared / "networks" / name).marginals().values()
    ]
    assert sorted(first) == pytest.approx(sorted(table["yes"] for table in asia().marginals().values()))


@pytest.mark.parametrize(("name", "gap"), [("dog-problem-javabayes.bif", "_"), ("dog.bifxml", "-")])
def test_the_published_dog_answers(shared, name, gap):
    model = bz.read_network(shared / "networks" / "dialects" / name)
    found = model.marginals({f"light{gap}on": "true", f"hear{gap}bark": "false"})
    published = {f"family{gap}out": 0.500551727589584, f"bowel{gap}problem": 0.006227925942474713}
    assert {node: found[node]["true"] for node in published} == pytest.approx(published, abs=1e-8)


def test_noisy_max_tables_are_refused(shared):
    with pytest.raises(bz.InputError, match="line 504: 'property function max'"):
        bz.read_network(shared / "networks" / "dialects" / "carpo.bif")


@pytest.mark.parametrize("name", ["Grids_12", "CSP_12", "Promedus_24"])
def test_the_published_uai_answers(shared, name):
    stem = shared / "networks" / "uai" / name
    model, evidence = bz.read_network(f"{stem}.uai"), read_evidence(f"{stem}.uai.evid")
    marginals, log_z = (stem.with_suffix(f".uai.{kind}").read_text().split()[1:] for kind in ("MAR", "PR"))
    ours = [x for table in model.marginals(evidence).values() for x in (len(table), *table.values())]
    np.testing.assert_allclose(ours, np.array(marginals[1:], float), atol=1e-6)
    assert f"{model.log_partition(evidence) / np.log(10):.6g}" == log_z[0]


@pytest.mark.filterwarnings("ignore:Setting the shape")  # Inside pyAgrum.
@pytest.mark.parametrize(
    "name", ["sachs", "insurance", "alarm", "hailfinder", "hepar2", "win95pts", "andes", "pigs"]
)
def test_larger_networks_match_pyagrum(shared, tmp_path, name):
    """pyAgrum reads BIF in single precision, so it checks the reading roughly and gets doubles for the inference."""
    gum = pytest.importorskip("pyagrum")
    source, file = shared / "networks" / f"{name}.bif.gz", tmp_path / "plain.bif"
    file.write_bytes(gzip.decompress(source.read_bytes()))
    model, peer = bz.read_network(source), gum.loadBN(str(file))
    for node, table in model.tables_.items():
        theirs = peer.cpt(node)
        values = table.marginal(theirs.names[::-1]).values
        np.testing.assert_allclose(theirs.toarray(), values, atol=1e-6)
        theirs.fillWith(values.ravel().tolist())
    engine = gum.ShaferShenoyInference(peer)
    engine.setEvidence(evidence := leaves_observed(model))
    engine.makeInference()
    for node, table in model.marginals(evidence).items():
        np.testing.assert_allclose(list(table.values()), engine.posterior(node).tolist(), atol=1e-11)
    model.to_bif(file)
    assert gum.loadBN(str(file)).sizeArcs() == len(model.edges)


@pytest.mark.parametrize(
    ("name", "nodes", "arcs"), [("child", 20, 25), ("munin1", 186, 273), ("link", 724, 1125)]
)
def test_pruned_queries_agree_with_all_marginals(shared, name, nodes, arcs):
    model = bz.read_network(shared / "networks" / f"{name}.bif.gz")
    assert (len(model.states_), len(model.edges)) == (nodes, arcs)
    evidence = dict(list(leaves_observed(model).items())[:2])
    for node, table in list(model.marginals(evidence).items())[::50]:
        assert model.query(node, evidence).to_dict() == pytest.approx(table, abs=1e-12)
