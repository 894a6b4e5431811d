"""Columns of a file that have not been read yet."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Selection:
    """`table["y"]` or `table[["a", "b"]]`, to pass to `fit` in place of a Series or a DataFrame."""

    table: Any
    key: str | list[str]

    @property
    def names(self) -> list[str]:
        """The columns' names, be they one or many."""
        return [self.key] if isinstance(self.key, str) else self.key

    def compute(self) -> Any:
        """Read the columns whole, as a Dask collection's method of this name does."""
        return self.table.read(self.names)[self.key]
