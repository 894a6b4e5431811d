"""Small random networks, and their joint distribution by enumeration. It shares no code with the package."""

from itertools import combinations, product

import numpy as np
from hypothesis import strategies as st

import bayeszoo as bz

seeds = st.integers(0, 2**32 - 1)


def random_directed(seed, zeros=0.2, most=6):
    """Returns the network, and its factors as (variables, values). Nodes come in no particular order."""
    rng = np.random.default_rng(seed)
    names = [f"v{i}" for i in rng.permutation(rng.integers(1, most + 1))]
    cards = {name: int(rng.integers(1, 4)) + (rng.random() < 0.7) for name in names}
    edges = [pair for pair in combinations(names, 2) if rng.random() < 0.5]
    edges = [edges[i] for i in rng.permutation(len(edges))]
    factors = []
    for name in sorted(names):
        family = [*(parent for parent, child in edges if child == name), name]
        values = rng.random([cards[v] for v in family]) + 0.05
        values[(rng.random(values.shape) < zeros) & (values < values.max(axis=-1, keepdims=True))] = 0
        factors.append((family, values / values.sum(axis=-1, keepdims=True)))
    return bz.BayesianNetwork(edges, {family[-1]: values for family, values in factors}), factors


def random_undirected(seed, zeros=0.1, spread=1.0):
    rng = np.random.default_rng(seed)
    cards = {f"v{i}": int(rng.integers(2, 4)) for i in range(rng.integers(1, 7))}
    factors = []
    for _ in range(rng.integers(1, 9)):
        scope = rng.permutation(list(cards))[: rng.integers(1, 4)].tolist()
        values = np.exp(spread * rng.uniform(-1, 1, [cards[v] for v in scope]))
        values.flat[1:] *= rng.random(values.size - 1) >= zeros
        factors.append((scope, values))
    return bz.MarkovRandomField(factors), factors


def enumerated(factors):
    """Each joint state as a dictionary, and ln of the factors' product there."""
    cards = {v: card for scope, values in factors for v, card in zip(scope, values.shape, strict=True)}
    states = [dict(zip(cards, cell, strict=True)) for cell in product(*map(range, cards.values()))]
    with np.errstate(divide="ignore"):
        logs = [sum(np.log(values[tuple(x[v] for v in scope)]) for scope, values in factors) for x in states]
    return states, np.array(logs)


def agreeing(states, evidence):
    return np.array([all(x[v] == state for v, state in evidence.items()) for x in states])


def some_states(model, rng, share=0.3):
    return {v: int(rng.integers(len(labels))) for v, labels in model.states_.items() if rng.random() < share}


def asia(**options):
    """The chest clinic of Lauritzen and Spiegelhalter (1988)."""
    chances = {"asia": 0.01, "tub": [0.05, 0.01], "smoke": 0.5, "lung": [0.1, 0.01], "bronc": [0.6, 0.3]}
    chances |= {"either": [[1, 1], [1, 0]], "xray": [0.98, 0.05], "dysp": [[0.9, 0.8], [0.7, 0.1]]}
    return bz.BayesianNetwork(
        "asia -> tub, smoke -> lung, smoke -> bronc -> dysp, lung -> either, tub -> either -> xray, either -> dysp",
        {node: np.stack([p, 1 - np.array(p)], axis=-1) for node, p in chances.items()},
        dict.fromkeys(chances, ("yes", "no")),
        **options,
    )


def ising(side, coupling, **options):
    bond = np.exp(coupling * np.array([[1, -1], [-1, 1]]))
    sites = list(product(range(side), repeat=2))
    pairs = [
        ((r, c), (r + i, c + j)) for r, c in sites for i, j in ((0, 1), (1, 0)) if max(r + i, c + j) < side
    ]
    return bz.MarkovRandomField([([f"{r}_{c}" for r, c in pair], bond) for pair in pairs], **options)


def leaves_observed(model, seed=0):
    graph, row = model.to_networkx(), model.sample(1, random_state=seed).iloc[0]
    return {node: row[node] for node in graph if not graph.out_degree(node)}


def with_gaps(frame, share, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def latent_classes(size):
    tables = {"h": [0.35, 0.65]} | {f"x{i}": [[0.85, 0.15], [0.2, 0.8]] for i in range(5)}
    truth = bz.BayesianNetwork([("h", f"x{i}") for i in range(5)], tables)
    return truth, truth.sample(size, random_state=0).drop(columns="h")
