"""Small data sets for the supervised models."""

import numpy as np
import pandas as pd


def mixed(rows=60, classes=2, seed=0):
    """A frame of two reals, a text column and a flag, with a real response and a class that depend on them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "a": rng.normal(3, 2, rows),
            "site": rng.choice(["north", "south", "west"], rows),
            "b": rng.normal(-1, 0.5, rows),
            "flag": rng.integers(2, size=rows),
        }
    )
    y = pd.Series(X.a - 2 * X.b + 1.5 * (X.site == "west") + X.flag + rng.normal(0, 2, rows), name="y")
    return X, y, pd.qcut(y, classes, labels=list("pqrs"[:classes])).astype(str).rename("kind")


def penguins(shared):
    table = pd.read_csv(shared / "tables" / "penguins.csv")
    return table.drop(columns=["species", "year"]), table["species"]
