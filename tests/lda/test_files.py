"""Corpus files, and the command line."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import bayeszoo as bz
from bayeszoo.cli.main import run as command
from bayeszoo.io.corpus import read_corpus

TEXTS = ["cat dog cat pet", "tax bank tax money", "", "dog pet dog cat", "money bank tax bank"]
QUICK = ["--n-components", "2", "--seed", "0", "--sweeps", "60"]


def run(capsys, *arguments):
    return command([str(argument) for argument in arguments]), capsys.readouterr().out


def ldac(table):
    return "".join(
        f"{np.count_nonzero(row)}{''.join(f' {w}:{n}' for w, n in enumerate(row) if n)}\n" for row in table
    )


def uci(table):
    entries = [f"{d + 1} {w + 1} {n}\n" for (d, w), n in np.ndenumerate(table) if n]
    return f"{table.shape[0]}\n{table.shape[1]}\n{len(entries)}\n{''.join(entries)}"


@given(
    arrays(np.int64, st.tuples(st.integers(1, 5), st.integers(1, 5)), elements=st.integers(0, 12)).filter(
        np.any
    ),
    st.sampled_from([ldac, uci]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_bags_of_words_are_recognised_and_read_back(tmp_path_factory, table, write, line_end, pack):
    folder, words = tmp_path_factory.mktemp("bag"), [f"wörd{k}" for k in range(table.shape[1])]
    (folder / "corpus").write_bytes(pack(write(table).replace("\n", line_end).encode()))
    (folder / "vocab.txt").write_text("\n".join(words), encoding="utf-8")
    found = read_corpus(folder / "corpus")
    np.testing.assert_array_equal(found["X"].toarray(), table)
    assert found["vocabulary"] == words


@given(st.text("0123 :-\n.x", max_size=30), st.sampled_from([None, "ldac", "uci"]))
def test_any_content_is_read_or_refused(tmp_path_factory, content, format):
    file = tmp_path_factory.mktemp("any") / "corpus"
    file.write_text(content)
    try:
        assert read_corpus(file, format)["X"].shape[0] <= max(content.count("\n") + 1, 3333)
    except bz.InputError as error:
        assert str(file) in str(error)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2 0:1 1:1\n3 0:1 1:1\n", "line 2, announces 3 words"),
        ("2 0:1 1:1\n1 0:-1\n", "line 2, should be"),
        ("2 0:1 1:1\n\n1 0:1\n", "line 2, should be"),
        ("1 999999999:1\n", "the limit"),
        ("2\n2\n3\n1 1 1\n2 2 1\n", "cut short"),
        ("2\n2\n2\n1 1 1\n2 0 1\n", "entry 2"),
        ("2\n2\n2\n1 1 1\n2 x 1\n", "line 5"),
        ("\x89PNG\0\0", "not a text file"),
    ],
)
def test_damaged_files_are_refused_at_their_line(content, message, tmp_path):
    (tmp_path / "corpus").write_text(content, encoding="latin-1")
    with pytest.raises(bz.InputError, match=message):
        read_corpus(tmp_path / "corpus")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_lines_keep_their_numbers_in_any_usual_encoding(encoding, tmp_path):
    lines = ["3 10:30 meetings at the café", "", "a form\ffeed, déjà vu"]
    (tmp_path / "notes.txt").write_bytes("\r\n".join(lines).encode(encoding))
    assert read_corpus(tmp_path / "notes.txt")["X"].to_dict() == dict(enumerate(lines, 1))


def test_the_published_sizes_of_the_ap_corpus(shared):
    found = read_corpus(shared / "topics/ap/ap.dat.gz")
    assert (found["X"].shape, found["X"].sum(), len(found["vocabulary"])) == ((2246, 10473), 435838, 10473)


@pytest.fixture(params=["folder", "lines", "table", "ldac"])
def source(request, tmp_path):
    """The same documents in each kind of source, and the names that they should get."""
    path, names = tmp_path / {"table": "posts.csv"}.get(request.param, "posts"), [1, 2, 3, 4, 5]
    if request.param == "folder":
        names = ["a.txt", "b.txt", "c.txt", "old/d.txt", "old/e.md"]
        (path / "old").mkdir(parents=True)
        for name, text in zip([*names, ".hidden"], [*TEXTS, "secret"], strict=True):
            (path / name).write_text(text)
    elif request.param == "table":
        pd.DataFrame({"id": list("vwxyz"), "stars": [5, 1, 2, 4, 2], "body": TEXTS}).to_csv(path, index=False)
    elif request.param == "lines":
        path.write_text("\n".join(TEXTS))
    else:
        words = sorted(set(" ".join(TEXTS).split()))
        path.write_text(ldac([[text.split().count(word) for word in words] for text in TEXTS]))
        (tmp_path / "vocab.txt").write_text("\n".join(words))
    return path, names


def test_fit_prints_top_words_and_writes_each_mix_and_predict_repeats_it(source, tmp_path, capsys):
    (path, names), saved = source, tmp_path / "model.nc"
    code, printed = run(capsys, "fit", "lda", path, *QUICK, "--output", tmp_path / "fit.csv", "--save", saved)
    assert code == 0
    assert "cat dog pet" in printed or "dog cat pet" in printed
    assert "secret" not in printed
    assert run(capsys, "predict", saved, path, "--output", tmp_path / "new.csv")[0] == 0
    for file in ("fit.csv", "new.csv"):
        mixes = pd.read_csv(tmp_path / file, index_col=0)
        assert mixes.index.tolist() == names
        main = mixes["main_topic"].tolist()
        assert main[0] == main[3] != main[1] == main[4]
        assert np.isnan(main).tolist() == [not text for text in TEXTS]
        np.testing.assert_allclose(mixes[["topic_0", "topic_1"]].sum(axis=1), 1, atol=1e-5)


def test_what_read_corpus_returns_serves_as_the_documents(source):
    path, _ = source
    found, model = read_corpus(path), bz.LatentDirichletAllocation(2, method="analytic", random_state=0)
    expected = model.fit(**found).components_, model.words_, model.transform(found["X"])
    given = model.fit(found).components_, model.words_, model.transform(found)
    np.testing.assert_equal(given, expected)


def test_a_doubt_is_a_caveat_and_no_failure(tmp_path, capsys):
    (path := tmp_path / "few.txt").write_text("\n".join(TEXTS))
    with pytest.warns(bz.ConvergenceWarning, match="^The topics are fitted, with a caveat. One chain"):
        bz.LatentDirichletAllocation(2, sweeps=10, chains=1).fit(TEXTS)
    code, printed = run(capsys, "fit", "lda", path, *QUICK, "--chains", 1, "--json")
    assert (code, json.loads(printed)["converged"]) == (0, False)


def test_labels_stop_words_and_json(tmp_path, capsys):
    pd.DataFrame({"name": ["=1+1", "007", "c", "d", "e"], "body": TEXTS}).to_csv(
        tmp_path / "in.csv", index=False
    )
    options = [
        "--column",
        "body",
        "--label",
        "name",
        "--stop-words",
        "cat,tax",
        "-o",
        tmp_path / "out.csv",
        "--json",
    ]
    result = json.loads(run(capsys, "fit", "lda", tmp_path / "in.csv", *QUICK, *options)[1])
    assert set(result["topics"]["0"]["words"]) == {"dog", "pet", "bank", "money"}
    assert "topic_word[0, dog]" in result["summary"]
    assert pd.read_csv(tmp_path / "out.csv", dtype=str)["name"].tolist()[:2] == ["'=1+1", "007"]


@pytest.mark.parametrize(
    "content", ["id,body\n,\nx,cat dog\n,\ny,tax bank\n", "body\n\ncat dog\n\ntax bank\n"]
)
def test_blank_rows_of_a_table_are_empty_documents(content, tmp_path, capsys):
    (path := tmp_path / "in.csv").write_text(content)
    options = "-c", "body", "--header", 1, "-o", tmp_path / "out.csv", "--json"
    assert (
        "vocabulary (2) get" in json.loads(run(capsys, "fit", "lda", path, *QUICK, *options)[1])["notes"][-1]
    )
    mixes = pd.read_csv(tmp_path / "out.csv", index_col="row")["topic_0"]
    assert mixes.index.tolist() == [1, 2, 3, 4]
    assert mixes[1] == mixes[3]


def test_check_exits_with_its_verdict(tmp_path, capsys):
    (tmp_path / "few.txt").write_text("\n".join(TEXTS))
    code, printed = run(capsys, "check", "lda", tmp_path / "few.txt", *QUICK, "--json")
    assert (code, json.loads(printed)["verdict"]) == (3, "inconclusive")
    assert run(capsys, "fit", "lda", tmp_path / "few.txt", "--output", tmp_path / "few.txt")[0] == 2
