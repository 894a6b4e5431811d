"""The error and the warnings that users see."""


class InputError(ValueError):
    """Bad data or a bad option. The message names the column, row or option and says what would work."""


class ConvergenceWarning(UserWarning):
    """A sampler or an optimiser stopped before its answer could be trusted."""


class DataWarning(UserWarning):
    """Part of the data was left out, as asked, or could not be used."""
