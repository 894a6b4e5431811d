"""Plots of a topic model: top words, a document's mix, the climb by sweep, and the match between two fits."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core.alignment import match
from bayeszoo.core.errors import InputError, nearest
from bayeszoo.core.lda.topics import similarity
from bayeszoo.plots.style import DATA, REFERENCE, SAMPLED, Plot, plain, styled

_PANELS, _BARS, _NAMED = 20, 12, 40
_FADED = "#B5BDC6"


def _names(model: Any) -> list[str]:
    return [plain(f"{k}: {' '.join(map(str, words))}") for k, words in enumerate(model.top_words(3))]


def _colour(model: Any, topic: int) -> str:
    if model.sampled_ is None:
        return REFERENCE
    return SAMPLED if model.reproduced_ is None or model.reproduced_[topic] else _FADED


@styled()
def plot_top_words(
    model: Any, n: int = 10, topics: Sequence[int] | None = None, ci_prob: float = 0.89
) -> Figure:
    """Each topic's `n` top words with their intervals; by default the first 20. Grey topics did not reproduce."""
    table, shares = model.word_intervals(n, ci_prob), model._shares
    shown = list(range(min(len(shares), _PANELS)) if topics is None else np.atleast_1d(topics))
    if not shown or not set(shown) <= set(range(len(shares))):
        raise InputError(f"topics must be numbers from 0 to {len(shares) - 1}, but it is {topics!r}.")
    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    rows, words = -(-len(shown) // columns), len(table) // len(shares)
    figure, panels = plt.subplots(
        rows, columns, figsize=(2.15 * columns, (0.7 + 0.16 * words) * rows), squeeze=False
    )
    for axes, topic in zip(panels.flat, shown, strict=False):
        mean, _, low, high = table.loc[topic].to_numpy().T
        axes.barh(range(words), mean, color=_colour(model, topic))
        axes.hlines(range(words), low, high, color=DATA, linewidth=1)
        axes.set_yticks(range(words), [plain(word, 18) for word in table.loc[topic].index])
        axes.set(ylim=(words - 0.4, -0.6), title=f"Topic {topic} ({shares[topic]:.0%})")
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(2))
    for axes in panels.flat[len(shown) :]:
        axes.remove()
    figure.supxlabel("P(word | topic)", fontsize=9)
    return figure


@styled()
def plot_topic_mix(model: Any, document: Any = None, *, text: Any = None) -> Figure:
    """The largest topics of one document: a training one by its label, or a new `text`.

    The default is the first that is not empty.
    """
    check_is_fitted(model)
    labels = model.coords_["document"]
    if text is not None:
        mix, title = model.transform([text])[0], plain(text, 60)
    elif document is None or document in labels:
        row = int(model._informed(model.doc_topic_).argmax()) if document is None else labels.index(document)
        mix, title = model.doc_topic_[row], f"Document {plain(labels[row])}"
    else:
        raise InputError(
            f"The fit has no document {document!r}. {nearest(document, labels)} Pass a new one as text=."
        )
    order, names = np.argsort(-mix, kind="stable")[:_BARS], _names(model)
    figure, axes = plt.subplots(figsize=(6.4, 0.9 + 0.24 * len(order)))
    bars = axes.barh(range(len(order)), mix[order], color=[_colour(model, topic) for topic in order])
    axes.bar_label(bars, fmt="{:.0%}", padding=3, fontsize=8)
    axes.set_yticks(range(len(order)), [names[topic] for topic in order])
    axes.set(ylim=(len(order) - 0.4, -0.6), title=title, xlabel="share of the document")
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


@styled()
def plot_sweeps(model: Any) -> Figure:
    """The log-likelihood by sweep of each Gibbs chain, or the bound by pass of a variational fit."""
    check_is_fitted(model)
    run = model.sampled_
    if not len(model.solution_.bounds if run is None else run.sweeps):
        raise InputError(
            "This fit has no sweeps or passes to plot. Use fit with method='gibbs' or 'analytic'."
        )
    if run is None:
        figure, axes = plt.subplots(figsize=(5.2, 2.8))
        axes.plot(model.solution_.bounds, ".-", color=REFERENCE)
        axes.set(xlabel="pass", ylabel="lower bound per token")
        return figure
    figure, (whole, late) = plt.subplots(1, 2, figsize=(6.4, 2.6))
    for chain, values in enumerate(run.log_joint):
        whole.plot(
            run.sweeps, values, linewidth=1, label=f"chain {chain}{' (reported)' * (chain == run.best)}"
        )
        late.plot(run.sweeps[run.sweeps > run.tune], run.kept[chain], linewidth=1)
    whole.axvspan(0, run.tune, color=_FADED, alpha=0.3, linewidth=0, label="warm-up")
    whole.set(xlabel="sweep", ylabel="ln P(words, topics) per token", title="The whole run")
    late.set(xlabel="sweep", title="After the warm-up")
    whole.legend(loc="lower right")
    return figure


@styled()
def plot_topic_matching(first: Any, second: Any) -> Figure:
    """The similarity of every topic of one fit to every topic of another, with partners on the diagonal."""
    ours, theirs = first._topics, second._topics
    if ours.shape != theirs.shape or first.coords_["word"] != second.coords_["word"]:
        raise InputError("Both fits must have the same vocabulary and the same number of topics.")
    alike = similarity(ours, theirs)
    partners, count = match(-alike), len(alike)
    side = min(1.6 + 0.16 * count, 7)
    figure, axes = plt.subplots(figsize=(side + 3.4, side + 0.6))
    image = axes.imshow(alike[:, partners], vmin=0, vmax=1, cmap="Blues")
    if count <= _NAMED:
        axes.set_yticks(range(count), _names(first))
        axes.set_xticks(range(count), partners, rotation=90 * (count > 20))
    else:
        axes.set_xticks([])
    axes.set(ylabel=f"topic by {first._twin_name}", xlabel=f"its partner by {second._twin_name}")
    figure.colorbar(image, label="similarity", shrink=0.8)
    return figure


def report_plots(sampled: Any, reference: Any, table: pd.DataFrame) -> dict[str, Plot]:
    """The plots of a check's report."""
    plots = {
        "words": Plot(
            "Top words",
            "The sampler's largest topics, with 89% intervals. A grey topic was not found again by another chain.",
            lambda: plot_top_words(sampled),
        ),
        "matching": Plot(
            "The twins' topics, matched",
            "A dark cell on the diagonal is a topic that both twins found. Two mid-tones in a row or a column are "
            "topics that one twin split and the other merged.",
            lambda: plot_topic_matching(sampled, reference),
        ),
        "mix": Plot(
            "One document",
            "The topic mix of the first document with a word.",
            lambda: plot_topic_mix(sampled),
        ),
    }
    if len(sampled.sampled_.sweeps):
        caption = (
            "Chains that have settled are level after the warm-up. Different levels are different modes."
        )
        plots["sweeps"] = Plot("Log-likelihood by sweep", caption, lambda: plot_sweeps(sampled))
    return plots
