"""`bayeszoo calibrate`."""

import io
from pathlib import Path
from typing import Any

import click

from bayeszoo.checking import calibration
from bayeszoo.cli import output
from bayeszoo.cli.adapter import Adapter
from bayeszoo.cli.models import ModelCommands
from bayeszoo.cli.options import given
from bayeszoo.core import options
from bayeszoo.io.atomic import require_writable, write_atomically


def _calibrate(adapter: Adapter, simulations: int, plot: str | None, as_json: bool, **values: Any) -> int:
    """Test a model's sampler by simulation-based calibration."""
    require_writable(plot)
    kind = (
        options.one_of("The ending of --plot", Path(plot).suffix.lower(), (".png", ".svg", ".pdf"))
        if plot
        else ""
    )
    with output.progress_bars():
        result = calibration.calibrate(adapter.cls(**given(values, adapter.model_options())), simulations)
    if plot:
        result.plot().savefig(image := io.BytesIO(), format=kind[1:], dpi=130)
        write_atomically(plot, image.getvalue())
    if as_json:
        output.show_json({"verdict": result.verdict, "reason": result.reason, "table": result.table})
    else:
        output.show_table(result.table, 15)
        output.say()
        output.show_verdict(result.verdict, result.reason)
    return 0 if result.passed else 1


calibrate = ModelCommands(
    "calibrate",
    _calibrate,
    [
        click.Option(
            ["--simulations"], type=int, default=200, show_default=True, help="Data sets to simulate."
        ),
        click.Option(["--plot"], metavar="FILE", help="Write the ECDF plot as PNG, SVG or PDF."),
    ],
    data=False,
)
