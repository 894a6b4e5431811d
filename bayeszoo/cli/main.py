"""The `bayeszoo` command. Subcommands are imported only when run, so that help comes at once."""

import io
import os
import sys
import traceback
import warnings
from functools import cache, partial
from importlib import import_module
from typing import Any

import click

from bayeszoo.cli.interrupt import STOPPED, watch_for_ctrl_c
from bayeszoo.cli.messages import complain
from bayeszoo.core.errors import ConvergenceWarning, DataWarning, InputError
from bayeszoo.registry import CONCEPTS

_COMMANDS = {
    "demo": ("demo:demo", "Check the models on real example data, and write a report."),
    "list": ("main:list_models", "List the models."),
    "check": ("models:check", "Fit both twins of a model to a file, and give a verdict."),
    "fit": ("models:fit", "Fit a model to a file."),
    "predict": ("predict:predict", "Predict for the rows of a file from a saved model."),
    "query": ("network:query", "Ask a Bayesian network or Markov random field."),
    "calibrate": ("calibrate:calibrate", "Test a model's sampler on data simulated from its prior."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name][0].split(":")
        return getattr(import_module(f"bayeszoo.cli.{module}"), name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, purpose) for name, (_, purpose) in _COMMANDS.items()])


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="bayeszoo")
def bayeszoo() -> None:
    """Bayesian models that check their own answers.

    Exit codes: 0 done or agree, 1 disagree, 2 bad input, 3 inconclusive or not converged (but `fit lda` only warns).
    """


@click.command("list")
def list_models() -> None:
    """List the models."""
    rows = [("model", "for", "reference", "samplers")]
    rows += [(c.name, c.purpose, c.reference, ", ".join(c.samplers)) for c in CONCEPTS.values()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def run(arguments: list[str] | None = None) -> int:
    """Run the command and return its exit code. Bad input gives one message and no traceback."""
    with warnings.catch_warnings():
        say_once = cache(partial(complain, "Warning"))
        warnings.showwarning = lambda message, *where, **more: say_once(str(message))
        warnings.simplefilter("default", DataWarning)
        warnings.simplefilter("default", ConvergenceWarning)
        try:
            return int(bayeszoo.main(arguments, "bayeszoo", standalone_mode=False) or 0)
        except click.ClickException as error:
            error.show()
        except (InputError, OSError) as error:
            complain("Error", error)
        except MemoryError as error:
            complain("Error", f"There is not enough memory. {error}")
        except (click.Abort, KeyboardInterrupt):
            return STOPPED
        return 2


def main() -> None:
    """The program's entry point."""
    pressed = watch_for_ctrl_c()
    os.environ["MPLBACKEND"] = "agg"  # Plots go to files only.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may lie outside the locale's code page.
    try:
        code = run()
    except Exception:
        # Libraries turn Ctrl-C into errors of their own. A true crash must not pass for "disagree", which is 1.
        code = STOPPED if pressed.wait(0.1) else 70
        if code != STOPPED:
            traceback.print_exc()
    sys.exit(code)
