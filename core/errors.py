"""The error and the warnings that users see, and the phrases that their messages share."""

import sys
import warnings
from collections.abc import Collection
from difflib import get_close_matches
from itertools import islice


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


def listing(items: Collection[object], most: int = 8) -> str:
    """The first items in quotes, and how many more there are."""
    shown = ", ".join(map(repr, islice(items, most)))
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def nearest(wrong: object, valid: Collection[object]) -> str:
    """Sentences that offer the valid names closest to a wrong one, in any case, and then list the choices."""
    by_text = {str(name).casefold(): name for name in valid}
    close = [by_text[text] for text in get_close_matches(str(wrong).casefold(), by_text)]
    hint = f"Did you mean {' or '.join(map(repr, close))}? " if close else ""
    return f"{hint}The choices are {listing(valid, 20)}."
