"""The estimator as users meet it: inputs, new documents, scores, and bad input."""

import gzip
import os
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import bayeszoo as bz
from bayeszoo.core.lda import scoring
from bayeszoo.estimators.lda import documents, text
from tests.lda.corpora import corpus, planted

LDA = bz.LatentDirichletAllocation
AS_GIVEN = {"stop_words": None, "min_df": 1, "max_df": 1.0, "random_state": 0, "sweeps": 60}
THREE = ["aa aa bb", "", "cc cc dd"]
both_twins = pytest.mark.parametrize("method", ["gibbs", "analytic"])


@both_twins
def test_an_empty_document_keeps_its_row_and_gets_the_prior(method):
    model = LDA(2, method=method, **AS_GIVEN)
    mixes, prior = model.fit_transform(THREE), model.doc_topic_prior_ / model.doc_topic_prior_.sum()
    assert mixes.shape == model.doc_topic_.shape == (3, 2)
    np.testing.assert_allclose([mixes[1], model.doc_topic_[1]], [prior, prior], rtol=1e-5)
    np.testing.assert_array_equal(mixes, model.transform(THREE))


@both_twins
def test_the_word_prior_is_what_the_topics_hold_beyond_the_tokens(method):
    model = LDA(2, topic_word_prior=0.25, method=method, **AS_GIVEN).fit(THREE)
    assert model.topic_word_prior_ == 0.25
    assert model.components_.sum() == pytest.approx(6 + 2 * 4 * 0.25, rel=1e-5)


@both_twins
def test_unseen_words_are_dropped_and_counted(method):
    model = LDA(2, method=method, **AS_GIVEN).fit(THREE)
    with pytest.warns(bz.DataWarning, match="Dropped 2 of 3 tokens.*'zz'"):
        mixes = model.transform(["aa zz", "zz"])
    np.testing.assert_array_equal(mixes[0], model.transform(["aa"])[0])
    np.testing.assert_allclose(mixes[1], model.doc_topic_prior_ / model.doc_topic_prior_.sum())
    with pytest.warns(bz.DataWarning):
        assert model.perplexity(["aa zz"]) == model.perplexity(["aa"])


def test_a_document_transforms_alike_twice_and_in_a_batch(report, truth):
    alone = report.sampled.transform(truth[0][[7]])
    np.testing.assert_array_equal(alone, report.sampled.transform(truth[0][[7]]))
    np.testing.assert_array_equal(alone[0], report.sampled.transform(truth[0])[7])
    assert report.sampled.score_samples(truth[0][[7]])[0] == report.sampled.score_samples(truth[0])[7]


def test_a_refit_under_another_hash_seed_is_identical():
    code = f"""
import bayeszoo as bz
model = bz.LatentDirichletAllocation(2, method="analytic", random_state=0).fit({THREE}).partial_fit(["zz yy xx aa"])
print(model.words_, model.components_.tobytes())
"""
    outputs = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1


@both_twins
def test_perplexity_is_a_prediction_and_no_bound(method):
    model = LDA(1, None, 1.0, method=method, **AS_GIVEN).fit([[3, 1, 0, 0]], vocabulary=list("abcd"))
    for held_out in (["a b"], ["a b"] * 5, ["a b a b a b"]):
        assert model.perplexity(held_out) == pytest.approx(8**0.5, rel=1e-6)


def test_completion_never_lets_a_token_predict_itself():
    topics, prior = np.array([[0.9, 0.1], [0.1, 0.9]]), np.array([0.5, 0.5])
    # After word 0 the mix is (0.5 + 0.9, 0.5 + 0.1) / 2, which gives word 1 the probability 0.34.
    scores = scoring.completion(corpus([[1, 0], [1, 1], [0, 0]]), topics, prior)
    np.testing.assert_allclose(np.exp(scores), [0.5, 0.34**2, 1])


def test_halves_are_even_and_not_stratified(truth):
    first, second = scoring.halves(truth[0])
    assert (first + second != truth[0]).nnz == 0
    assert set(first.sum(axis=1)) == {30}
    twice = first.toarray()[truth[0].toarray() == 2]
    assert np.mean(twice == 1) == pytest.approx(30 / 59, abs=4 * 0.5 / np.sqrt(len(twice)))


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        ("किताब पानी 水 猫", ["किताब", "पानी", "水", "猫"]),
        ("Café, CAFE\u0301; l\u2019été_2024 (\ufb01n)", ["café", "café", "l'été", "2024", "fin"]),
        ("我爱北京。GPU加速", ["我爱", "爱北", "北京", "gpu", "加速"]),
        ("Привет, мир! مرحبا 안녕 세계", ["привет", "мир", "مرحبا", "안녕", "세계"]),
        ("กินข้าว", ["กิน", "นข้", "ข้า", "าว"]),
    ],
)
def test_words_in_any_script(raw, words):
    assert [word for piece in raw.split() for word in text.split(piece)] == words
    assert LDA(1, method="analytic").fit([raw]).n_tokens_ == len(words) - ("2024" in words)


@given(st.lists(st.text(max_size=30), min_size=1, max_size=5))
def test_counting_any_text_keeps_every_row_and_token(texts):
    found = documents.read(texts)
    for row, raw in zip(found.counts.toarray(), texts, strict=True):
        words = [word for piece in raw.split() for word in text.split(piece)]
        assert sorted(np.repeat(found.words, row)) == sorted(words)


def test_every_form_of_input_gives_the_same_fit():
    table = np.array([[2, 1, 0, 0], [0, 0, 0, 0], [0, 0, 2, 1]])
    frame = pd.DataFrame(table, list("xyz"), ["aa", "bb", "cc", "dd"])
    repeated = sparse.coo_matrix(([1, 1, 1, 2, 1, 0], ([0, 0, 0, 2, 2, 1], [0, 0, 1, 2, 3, 3])))
    forms = [
        [raw.split() for raw in THREE],
        iter(THREE),
        np.array(THREE),
        np.array(THREE)[:, None],
        pd.Series([THREE[0], None, THREE[2]]),
        pd.DataFrame({"text": THREE}),
        dict(zip("xyz", THREE, strict=True)),
        table,
        table.tolist(),
        table.astype(np.float32),
        repeated,
        frame,
        frame.astype(pd.SparseDtype(int, 0)),
    ]
    expected = LDA(2, method="analytic", random_state=0).fit(THREE)
    for form in forms:
        np.testing.assert_array_equal(
            LDA(2, method="analytic", random_state=0).fit(form).components_, expected.components_
        )
    np.testing.assert_array_equal(expected.transform(frame.iloc[:, ::-1]), expected.transform(THREE))


def test_defaults_prune_raw_text_and_nothing_else():
    filler = [" ".join(f"w{(7 * row + k) % 300}" for k in range(20)) for row in range(100)]
    texts = [f"The und 1984 x {raw} rare{row}" for row, raw in enumerate(filler)]
    with pytest.warns(bz.DataWarning, match="Left out 'und', which"):
        model = LDA(2, method="analytic").fit(texts)
    assert set(model.words_) == {f"w{k}" for k in range(300)}
    assert model.n_tokens_left_out_ == 500
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.transform(["the und 12 w1"])
    assert LDA(2, method="analytic").fit([raw.split() for raw in texts]).n_tokens_left_out_ == 0
    assert LDA(2, method="analytic").fit([[1, 0, 5], [1, 0, 0]]).components_.shape == (2, 3)


def test_defaults_keep_topical_words_that_are_in_most_documents():
    assert len(LDA(2, method="analytic").fit(["cat dog pet"] * 40 + ["tax bank"] * 20).words_) == 5


@pytest.mark.parametrize("common", ["gene gene gene of the " + "and it is " * 3, "kernel kernel"])
def test_defaults_keep_the_main_subject_of_english_text(common):
    texts = [f"{common} " + " ".join(f"w{(7 * row + k) % 900}" for k in range(20)) for row in range(100)]
    assert common.split()[0] in LDA(2, method="analytic", max_iter=1).fit(texts).words_


def test_cut_offs_count_the_documents_of_every_batch(tmp_path):
    batches = [["aa bb", "aa", "aa cc"], ["bb dd"], ["bb cc", "ee"], ["ee"] * 9]
    options = {"method": "analytic", "min_df": 3, "random_state": 0}
    LDA(2, **options).partial_fit(batches[0]).set_params(max_df=0.5).save(tmp_path / "model.nc")
    model = bz.load(tmp_path / "model.nc")
    assert [model.partial_fit(batch).words_.tolist() for batch in batches[1:]] == [
        ["aa"],
        *[["aa", "bb"]] * 2,
    ]


@pytest.mark.parametrize("options", [{"stop_words": ["the"]}, {"max_df": 2}])
def test_samples_have_the_columns_of_the_fitted_counts(options):
    words = ["the", "cat", "dog"] if "stop_words" in options else None
    model = LDA(1, method="analytic", **options).fit([[4, 1, 0], [4, 0, 1], [4, 1, 1]], vocabulary=words)
    sample = model.sample(3, 50, random_state=0)
    assert (sample.sum(axis=0) > 0).tolist() == [False, True, True]
    assert model.perplexity(sample) == pytest.approx(2)


def test_select_components_takes_a_vocabulary(truth):
    words = [f"w{k}" for k in range(120)]
    selection = bz.select_components(truth[0], [2], model=LDA(method="analytic"), vocabulary=words)
    assert selection.model.words_.tolist() == words


def test_select_components_knows_a_corpus_and_named_texts_for_topics(tmp_path):
    texts = {f"{k}.txt": ("cat dog vet " if k % 2 else "tax bank loan ") * 5 for k in range(20)}
    for name, content in texts.items():
        (tmp_path / name).write_text(content)
    for source in (texts, bz.read_corpus(tmp_path)):
        assert len(bz.select_components(source, [2], random_state=0).model.words_) == 6


def test_explicit_stop_words_and_cut_offs_apply_to_counts_too():
    table, words = [[1, 1, 1, 0], [1, 1, 0, 1], [1, 0, 0, 1]], ["the", "cat", "dog", "hat"]
    model = LDA(1, stop_words=["the"], min_df=2, method="analytic").fit(table, vocabulary=words)
    assert model.words_.tolist() == ["cat", "hat"]
    assert model.perplexity([[9, 1, 0, 1]]) == model.perplexity([["cat", "hat"]])


def test_coherence_by_hand():
    model = LDA(1, method="analytic", **AS_GIVEN).fit(["aa aa aa bb bb cc"])
    assert model.coherence(["aa cc"], n=2) == [-1]
    assert model.coherence(n=2) == [1]
    expected = np.log((2 / 4) / (3 / 4 * 2 / 4)) / -np.log(2 / 4)
    assert model.coherence(["aa bb", "aa bb bb", "aa", "cc"], n=2) == pytest.approx([expected])


def test_top_words_and_documents_go_by_their_labels():
    texts = {"pets": "cat cat dog " * 9, "money": "tax tax bank " * 6, "both": "cat tax " * 5}
    model = LDA(2, **AS_GIVEN).fit(texts)
    assert model.top_words(2) == [["cat", "dog"], ["tax", "bank"]]
    assert model.top_documents(1).index.tolist() == ["money", "both", "pets"]
    assert model.idata_.posterior["doc_topic"].sel(document="money", topic=1).mean() > 0.9
    assert model.summary().loc["topic_word[0, cat]", "mean"] > 0.6
    assert set(model.sample(3, 7)[0]) <= set(model.words_)


def test_sampled_documents_follow_the_model(report):
    model = report.reference
    sample = model.sample(4000, random_state=1).toarray()
    assert set(sample.sum(axis=1)) == {60}
    expected = 60 * model.doc_topic_prior_ @ model.topic_word_ / model.doc_topic_prior_.sum()
    common = expected > 0.1
    assert (
        np.max(np.abs(sample.mean(axis=0) - expected)[common] / sample.std(axis=0)[common] * 4000**0.5) < 4.5
    )
    # Each document has a mix of its own, so a word's count varies more than a binomial one.
    assert sample.var(axis=0)[expected.argmax()] > 2 * expected.max()


def test_it_works_in_a_pipeline():
    texts, labels = ["cat dog pet", "tax bank money"] * 10, [0, 1] * 10
    pipeline = make_pipeline(
        CountVectorizer(), LDA(2, method="analytic", random_state=0), LogisticRegression()
    )
    assert pipeline.fit(texts, labels).predict(["dog", "bank"]).tolist() == [0, 1]
    frame = (
        LDA(2, method="analytic").set_output(transform="pandas").fit_transform(pd.Series(THREE, list("xyz")))
    )
    assert (frame.columns.tolist(), frame.index.tolist()) == (["topic_0", "topic_1"], list("xyz"))


@both_twins
def test_a_saved_model_predicts_the_same_and_holds_no_corpus(method, tmp_path):
    model = LDA(2, np.array([0.1, 0.3]), method=method, **AS_GIVEN).fit(
        {"a/b": "猫 猫 é", 7: "cc dd", True: ""}
    )
    model.save(tmp_path / "model.nc")
    loaded = bz.load(tmp_path / "model.nc")
    assert loaded.coords_ == model.coords_
    np.testing.assert_array_equal(loaded.transform(["猫 cc"]), model.transform(["猫 cc"]))
    with pytest.raises(bz.InputError, match="Pass the reference documents"):
        loaded.coherence()


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, "one text", "single text in a list"),
        ({}, [], "0 samples"),
        ({}, ["", " "], "Every document is empty"),
        ({}, ["the of and"], "stop_words=None"),
        ({}, ["aa", 3], "Document 1 is 3"),
        ({}, [[1, 2], [3]], "not text"),
        ({}, [[1, 2], [0.5, 1]], "row 1, column 0, is 0.5"),
        ({}, pd.DataFrame({"aa": [1, -1]}, ["x", "y"]), "row 'y', column 'aa'"),
        ({}, [[np.nan, 1]], "is nan"),
        ({}, [[2**40, 1]], "limit is 1,000,000,000"),
        ({}, pd.DataFrame({"id": [1], "body": ["aa"]}), r"X\['body'\]"),
        ({}, pd.DataFrame([[1, 2]], columns=["aa", "aa"]), "'aa' names two columns"),
        ({"n_components": 0}, THREE, "n_components"),
        ({"n_components": 10**9}, THREE, "limit is 5,000"),
        ({"n_components": 5000}, sparse.eye_array(2, 10**6), "Lower n_components"),
        ({"doc_topic_prior": [1, 2, 3]}, THREE, "doc_topic_prior"),
        ({"topic_word_prior": 1e-40}, THREE, "topic_word_prior"),
        ({"stop_words": "french"}, THREE, "list of words"),
        ({"min_df": 1.5}, THREE, "min_df"),
        ({"sweeps": 10, "tune": 10}, THREE, "above tune"),
        ({"n_components": 100, "chains": 4}, sparse.eye_array(2, 10**6), "Lower chains"),
        ({"method": "nuts"}, np.ones((300, 300)), "tiny corpora"),
    ],
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises(bz.InputError, match=message):
        LDA(**options).fit(X)


def test_new_documents_must_suit_the_fit(report):
    with pytest.raises(bz.InputError, match="expecting 120 features"):
        report.sampled.transform([[1, 2]])
    with pytest.raises(bz.InputError, match="unnamed counts"):
        report.sampled.transform(["some text"])


def test_select_components_finds_the_planted_number():
    counts = planted(3, topics=4, words=300, documents=300)[0]
    selection = bz.select_components(counts, [2, 3, 4, 6, 9], model=LDA(sweeps=100, random_state=0))
    assert selection.n_components == 4
    assert selection.table.set_index("n_components")["reproduced"][4] == 1


@pytest.mark.slow
@both_twins
def test_default_topics_of_the_nips_abstracts_make_sense(method, shared):
    files = sorted((shared / "topics/nips-abstracts").iterdir())
    texts = [line for file in files for line in gzip.decompress(file.read_bytes()).decode().splitlines()]
    topics = [set(words) for words in LDA(20, method=method, random_state=0).fit(texts).top_words(15)]
    subjects = "neurons spike, image object, policy reinforcement, convex optimization, bayesian inference, "
    subjects += "regret online, matrix rank, deep networks"
    # Each run finds another mode, in which a subject or two may be split over several topics.
    assert sum(any(set(pair.split()) <= topic for topic in topics) for pair in subjects.split(",")) >= 6
    assert not {"the", "we", "of"} & set().union(*topics)
