import numpy as np
import pytest
from hypothesis import given

from bayeszoo import InputError
from bayeszoo.core.factor import Factor
from tests.network.brute import seeds

ILL = Factor({"ill": ["yes", "no"]}, [0.01, 0.99])
TEST = Factor({"ill": ["yes", "no"], "test": ["+", "-"]}, [[0.9, 0.1], [0.05, 0.95]])


def test_bayes_rule_and_the_sum_rule():
    assert (ILL * TEST).sum_out("ill")["+"] == pytest.approx(0.009 + 0.0495)
    assert ILL.posterior(TEST, {"test": "+"}).to_dict() == pytest.approx({"yes": 2 / 13, "no": 11 / 13})


def test_a_factor_prints_as_a_table():
    assert str(TEST).splitlines()[:3] == ["ill  test", "yes  +     0.9", "yes  -     0.1"]


def test_axes_and_states_are_matched_by_label():
    shuffled = Factor({"test": ["-", "+"], "ill": ["no", "yes"]}, [[0.95, 0.1], [0.05, 0.9]])
    assert (ILL * shuffled).to_dict() == (ILL * TEST).to_dict()


@given(seeds)
def test_a_joint_is_its_marginal_times_its_conditional(seed):
    values = np.random.default_rng(seed).random((2, 3, 4))
    joint = Factor({"a": range(2), "b": "x y z".split(), "c": range(4)}, values).normalize()  # noqa: SIM905
    again = joint.marginal(["c", "a"]) * joint.conditional(["a", "c"])
    np.testing.assert_allclose(again.marginal(["a", "b", "c"]).values, values / values.sum())
    np.testing.assert_allclose(joint.condition({"b": "y"}).values, values[:, 1] / values[:, 1].sum())


def test_expectation_and_variance():
    die = Factor({"a": range(1, 7)}, np.ones(6))
    assert (die.expectation(), die.variance()) == pytest.approx((3.5, 35 / 12))
    assert (die * Factor({"b": range(1, 7)}, np.ones(6))).variance(lambda a, b: 1e9 + a + b) == pytest.approx(
        35 / 6
    )


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Factor({"a": [0, 1]}, [1, 2, 3]), "shape"),
        (lambda: Factor({"a": [0, 1]}, [1, -1]), "at least 0"),
        (lambda: Factor({"a": [0, 1]}, [1, np.nan]), "finite"),
        (lambda: Factor({"a": [1, "1"]}, [1, 1]), "twice"),
        (lambda: ILL * Factor({"ill": ["yes", "maybe"]}, [1, 1]), "in one table"),
        (lambda: TEST.marginal("tset"), "Did you mean 'test'"),
        (lambda: Factor({"a": [0, 1], "b": [0]}, [[1], [0]]).condition({"a": 1}), "impossible"),
        (lambda: Factor({"a": [0, 1], "b": [0]}, [[1], [0]]).conditional("a"), "'a': 1"),
        (ILL.expectation, "Pass a function"),
    ],
)
def test_misuse_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action()
