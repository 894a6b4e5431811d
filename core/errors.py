"""The error and the warnings that users see."""

import sys
import warnings


class InputError(ValueError):
    """Bad data or a bad option. The message names the column, row or option and says what would work."""


class ConvergenceWarning(UserWarning):
    """A sampler or an optimiser stopped before its answer could be trusted."""


class DataWarning(UserWarning):
    """Part of the data was left out, as asked, or could not be used."""


def warn(warning: Warning) -> None:
    """Warn at the user's own line, however deep in this package the cause lies."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("bayeszoo."):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
