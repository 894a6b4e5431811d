"""Geweke's test of both Gibbs steps, calibration, and planted mistakes that these or the check must catch."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bayeszoo as bz
from bayeszoo.analytic.network import inference, learning
from bayeszoo.core.network.field import FREE
from bayeszoo.estimators.network import sampled
from bayeszoo.models.network import blocks, imputation, queries, tables
from tests.geweke import geweke_chance
from tests.network.brute import asia, enumerated, latent_classes, with_gaps

pytestmark = pytest.mark.slow

CHAIN = {"a": [0.3, 0.7], "b": [[0.9, 0.1], [0.4, 0.6]], "c": [[0.8, 0.2], [0.3, 0.7]]}
ASKED = {"evidence": {"c": 0}, "soft": {"a": [1, 0.3]}}


def chain(**options):
    return bz.BayesianNetwork("a -> b -> c", CHAIN, **options)


def ring():
    rng = np.random.default_rng(0)
    return bz.MarkovRandomField([([k, (k + 1) % 7], rng.gamma(1, size=(2, 2))) for k in range(7)])


def transposed(field, values):
    """The values with the last table's axes swapped."""
    values = values.copy()
    table = field.split(values)[-1]
    table[...] = table.T.copy()
    return values


def changing_the_query(change):
    def plant(patch):
        as_query = sampled.as_query
        patch.setattr(sampled, "as_query", lambda *args: change(as_query(*args)))

    return plant


def transposing(field):
    return field.with_values(transposed(field, field.values))


def blocks_without_their_children(patch):
    block_tree = blocks.block_tree
    patch.setattr(blocks, "block_tree", lambda field, block, _: block_tree(field, block, block))


def transposing_in_the_tree(patch):
    start = inference.JunctionTree.__init__
    patch.setattr(
        inference.JunctionTree, "__init__", lambda self, field, *rest: start(self, transposing(field), *rest)
    )


NODE_FAULTS = {
    "a transposed table": changing_the_query(lambda query: replace(query, field=transposing(query.field))),
    "soft evidence ignored": changing_the_query(lambda query: replace(query, soft=np.empty(0))),
    "children ignored": blocks_without_their_children,
    "a transposed table in the reference": transposing_in_the_tree,
}


@pytest.mark.parametrize("fault", NODE_FAULTS)
def test_the_check_of_a_query_catches(monkeypatch, fault):
    assert bz.check(chain(random_state=0), **ASKED).verdict == "agree"
    NODE_FAULTS[fault](monkeypatch)
    assert bz.check(chain(random_state=0), **ASKED).verdict == "disagree"


def test_the_check_of_a_field_catches_a_transposed_factor(monkeypatch):
    model = bz.MarkovRandomField({("a", "b"): [[2, 1], [1, 2]], ("b", "c"): [[1, 3], [1, 1]]}, random_state=0)
    NODE_FAULTS["a transposed table"](monkeypatch)
    assert bz.check(model).verdict == "disagree"


def changing(module, name, change):
    """Plant a change in the (field, prior, data) that a function receives."""

    def plant(patch):
        function = getattr(module, name)
        patch.setattr(module, name, lambda *args: function(*change(*args[:3]), *args[3:]))

    return plant


def without_prior(field, prior, data):
    return field, np.ones_like(prior), data


def counting_old_imputations_too(patch):
    """The cells' previous values stay in the counts."""
    sweep = imputation.ImputationGibbs._sweep

    def without_decrement(self, log_weight):
        imputation._tally(self.states, self.families, *self.field.addressing, self.settled)
        return sweep(self, log_weight)

    patch.setattr(imputation.ImputationGibbs, "_sweep", without_decrement)


def imputing_without_the_tables(patch):
    impute = imputation._impute
    patch.setattr(imputation, "_impute", lambda groups, logs, *rest: impute(groups, 0 * logs, *rest))


def em_without_the_prior(patch):
    climb = learning.Expectation.climb
    patch.setattr(learning.Expectation, "climb", lambda self, bonus, *rest: climb(self, 0 * bonus, *rest))


def em_on_complete_rows_alone(patch):
    patch.setattr(learning.Expectation, "__call__", lambda self, values: (0.0, self.cases.counts))


TABLE_FAULTS = {
    "NUTS ignores the prior": (0, changing(tables, "targets", without_prior)),
    "NUTS has transposed counts": (0, changing(tables, "targets", lambda f, a, c: (f, a, transposed(f, c)))),
    "Gibbs ignores the prior": (0.4, changing(tables, "sample", without_prior)),
    "Gibbs imputes at random": (0.4, imputing_without_the_tables),
    "EM ignores the prior": (0.4, em_without_the_prior),
    "EM drops the rows with gaps": (0.4, em_on_complete_rows_alone),
}


@pytest.mark.parametrize("fault", TABLE_FAULTS)
def test_the_check_of_the_tables_catches(monkeypatch, fault):
    share, plant = TABLE_FAULTS[fault]
    frame = with_gaps(chain().sample(200, random_state=0), share)
    model = bz.BayesianNetwork("a -> b -> c", concentration=20, draws=1000, random_state=0)
    assert bz.check(model, frame).verdict == "agree"
    plant(monkeypatch)
    assert bz.check(model, frame).verdict == "disagree"


def test_a_hidden_node_does_not_excuse_a_faulty_sampler(monkeypatch):
    truth, frame = latent_classes(500)
    imputing_without_the_tables(monkeypatch)
    model = bz.BayesianNetwork(truth.edges, states={"h": 2}, draws=300, random_state=0)
    assert bz.check(model, frame).verdict == "disagree"


def geweke_of_nodes(model, seen):
    """The node `seen` is the data, and the others are the parameters. All exact draws come from enumeration."""
    factors = [(factor.variables, factor.values) for factor in model._current().network.factors()]
    states, logs = enumerated(factors)
    frame = pd.DataFrame(states)[list(model.states_)]
    free, data = frame.drop(columns=seen).to_numpy(), frame[seen].to_numpy()

    @cache
    def step_for(state):
        query = sampled.as_query(model._pose({seen: model.states_[seen][state]}, None, None)[0], None)
        compact = queries.compact_model(query)
        return queries.BlockGibbs([compact["state"]], query, sweeps=1, model=compact)

    def draw_data(x, rng):
        alike = (free == x).all(axis=1)
        return int(rng.choice(data[alike], p=softmax(logs[alike])))

    def sweep(x, state, rng):
        step_for(state).rng = rng
        return step_for(state).step({"state": x})[0]["state"]

    def quantities(x, state):
        return [*x, *(x == state), logs[(free == x).all(axis=1) & (data == state)].item()]

    def draw_parameters(rng):
        return rng.choice(free, p=softmax(logs))

    return geweke_chance(draw_parameters, draw_data, sweep, quantities, np.random.default_rng(0))


@pytest.mark.parametrize(("make", "seen"), [(asia, "dysp"), (ring, 0)])
def test_a_sweep_over_blocks_keeps_the_joint_distribution(make, seen):
    assert geweke_of_nodes(make(), seen) > 1e-3


def test_gewekes_test_catches_blocks_that_ignore_their_children(monkeypatch):
    blocks_without_their_children(monkeypatch)
    assert geweke_of_nodes(chain(), "c") < 1e-3


def geweke_of_tables():
    """Five rows of a -> b -> c, whose gaps are single, adjacent and apart, under an uneven prior."""
    field, prior = chain()._current().network.field, np.array([0.5, 2, 1, 1, 3, 0.7, 0.5, 0.5, 2, 1])
    unseen = np.array([[0, 1, 0], [1, 1, 0], [1, 0, 1], [0, 1, 1], [0, 0, 0]], dtype=bool)
    compact = tables.compact_model(field, prior, 0 * prior, np.where(unseen, FREE, 0))

    def draw_data(log_weight, rng):
        p, rows = softmax(log_weight.reshape(5, 2), axis=1)[:, 1], np.zeros((5, 3), int)
        rows[:, 0] = rng.random(5) < p[0]
        rows[:, 1] = rng.random(5) < p[1 + rows[:, 0]]
        rows[:, 2] = rng.random(5) < p[3 + rows[:, 1]]
        return rows

    def sweep(log_weight, rows, rng):
        gappy = np.where(unseen, FREE, rows)
        step = imputation.ImputationGibbs(compact.free_RVs, field, prior, 0 * prior, gappy, model=compact)
        step.rng = rng
        return step.step({"log_weight": log_weight, "missing": rows[unseen]})[0]["log_weight"]

    def quantities(log_weight, rows):
        p = softmax(log_weight.reshape(5, 2), axis=1)
        joint = np.einsum("a,ab,bc->abc", p[0], p[1:3], p[3:])
        likelihood = [
            joint[tuple(np.where(gap, slice(None), row))].sum() for row, gap in zip(rows, unseen, strict=True)
        ]
        return [*log_weight, *p[:, 0], np.log(likelihood).sum()]

    def draw_parameters(rng):
        return np.log(rng.gamma(prior))

    return geweke_chance(draw_parameters, draw_data, sweep, quantities, np.random.default_rng(0))


def test_a_sweep_of_imputation_keeps_the_joint_distribution():
    assert geweke_of_tables() > 1e-3


@pytest.mark.parametrize("plant", [counting_old_imputations_too, imputing_without_the_tables])
def test_gewekes_test_catches_a_faulty_imputation(monkeypatch, plant):
    """Counts that are not taken back narrow the posterior without moving it, which EM cannot see."""
    plant(monkeypatch)
    assert geweke_of_tables() < 1e-3


@pytest.mark.parametrize("model", [bz.BayesianNetwork(method="gibbs"), asia()], ids=["gaps", "given tables"])
def test_the_gibbs_steps_are_calibrated(model):
    result = bz.calibrate(model.set_params(random_state=0), simulations=60)
    assert result.passed, result


def test_calibration_catches_an_ignored_prior(monkeypatch):
    changing(tables, "sample", without_prior)(monkeypatch)
    model = bz.BayesianNetwork(concentration=10, method="gibbs", chains=1, random_state=0)
    assert not bz.calibrate(model, simulations=40).passed


def test_calibration_catches_a_field_sampled_too_cold(monkeypatch):
    cold = changing_the_query(
        lambda query: replace(query, field=query.field.with_values(query.field.values**2))
    )
    cold(monkeypatch)
    assert "log-likelihood" in bz.calibrate(bz.MarkovRandomField(random_state=0), simulations=40).reason
