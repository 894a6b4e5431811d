"""Every sampler must pass simulation-based calibration, and calibration must be able to fail."""

import json
from dataclasses import replace

import pytest

import bayeszoo as bz
from bayeszoo.checking.calibration import FALSE_ALARM
from bayeszoo.cli.main import run
from bayeszoo.registry import CONCEPTS


@pytest.mark.slow
@pytest.mark.parametrize("name", CONCEPTS)
def test_the_first_sampler_is_calibrated(name):
    result = bz.calibrate(CONCEPTS[name].load()(random_state=0))
    assert result.passed, result
    assert "log-likelihood" in result.table.index


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"covariance_type": kind} for kind in ("tied", "diag", "spherical")] + [{"variance": 2}]
)
def test_every_gaussian_structure_is_calibrated(options):
    result = bz.calibrate(bz.Gaussian(**options, random_state=0))
    assert result.passed, result


@pytest.mark.parametrize(("weight", "named"), [(0, "log-likelihood"), (3, "rate")])
def test_a_sampler_that_ignores_or_overcounts_the_data_fails(weight, named):
    """Only the log-likelihood exposes draws from the prior; overcounting makes the rate itself too narrow."""

    class Wrong(bz.GammaPoisson):
        def _run_sampler(self, sampling):
            events = self.tally_.statistics
            scaled = replace(events, count=weight * events.count, exposure=weight * events.exposure)
            self.tally_ = replace(self.tally_, statistics=scaled)
            return super()._run_sampler(sampling)

    result = bz.calibrate(Wrong(2, 1, random_state=0), simulations=100)
    assert result.verdict == "fail"
    assert result.table.loc[named, "chance"] < FALSE_ALARM
    assert weight or "log-likelihood is too low" in result.reason


def test_the_command_gives_a_verdict_and_a_plot(tmp_path, capsys):
    assert (
        run(f"calibrate gamma-poisson --simulations 50 --seed 0 --json --plot {tmp_path}/ranks.png".split())
        == 0
    )
    assert json.loads(capsys.readouterr().out)["table"].keys() == {"rate", "log-likelihood"}
    assert (tmp_path / "ranks.png").read_bytes().startswith(b"\x89PNG")


def test_a_flat_prior_cannot_be_calibrated():
    with pytest.raises(bz.InputError, match="flat"):
        bz.calibrate(bz.Gaussian(prior="flat"))
