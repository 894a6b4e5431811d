"""Between frames of labels and arrays of state numbers."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.core.errors import InputError, nearest
from bayeszoo.core.factor import Labels, spelling
from bayeszoo.core.network.field import FREE
from bayeszoo.core.network.named import Network
from bayeszoo.core.records import Array
from bayeszoo.estimators import inputs, labels
from bayeszoo.estimators.layout import as_index
from bayeszoo.estimators.network.cycles import JOIN


def column_for(
    frame: pd.DataFrame, names: dict[str, int], node: Hashable
) -> tuple[pd.Series | None, list[int]]:
    """A node's column, and the places that it came from. A merged node "a+b" can be joined from a and b."""
    if (place := names.get(spelling(node))) is not None:
        return frame.iloc[:, place], [place]
    places = [names.get(part) for part in spelling(node).split(JOIN)]
    if None in places:
        return None, []
    parts = [
        frame.iloc[:, place].astype(object).map(spelling, na_action="ignore").astype("str")
        for place in places
    ]
    return parts[0].str.cat(parts[1:], sep=JOIN).rename(node), places  # type: ignore[return-value]


def as_state(value: Any, known: Labels) -> Any:
    """A value as `known` spells it: a date is itself where it was declared, and its text where it was fitted."""
    return value if spelling(value) in known else inputs.as_label(value)


def numbered(column: pd.Series, known: Labels) -> Array:
    """Each cell's state number, or FREE for a gap. States match by name, so True is "True" and never 1."""
    codes, found = pd.factorize(column)
    numbers = np.full(len(found) + 1, FREE, np.int32)
    for code, label in enumerate(found.tolist()):
        try:
            numbers[code] = known[as_state(label, known)]
        except InputError as error:
            inputs.refuse(column, codes == code, "X", str(error).removesuffix("."))
    return numbers[codes]


def refuse_identifier(column: pd.Series, states: labels.Labels, weight: Array) -> None:
    """A state for nearly every row teaches nothing, and makes the tables grow with the rows."""
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not declared and len(states) > max(20, 0.9 * np.maximum(weight, 1)[column.notna()].sum()):
        raise InputError(
            f"Hardly a value repeats in the column {column.name!r}. If it is an ID, leave it out; "
            "if not, list its values in states."
        )


def discovered(column: pd.Series) -> tuple[Array, labels.Labels]:
    """Each cell's state number, and the states that the column shows."""
    if column.dtype.kind == "f":
        values = inputs.real(column, "X", gaps=True)
        rule = (
            "a network's variables are discrete. Bin the column, as with pd.cut, or list its values in states"
        )
        inputs.refuse(column, np.abs(values - np.rint(values)) > 0, "X", rule)
    return labels.encode(column, "X")


def column_names(frame: pd.DataFrame) -> Labels:
    """Each column's place, by name."""
    return Labels(frame.columns, "a column of X")


def refuse_strays(frame: pd.DataFrame, used: set[int], absent: list[Hashable]) -> None:
    """A spare column beside a node without one may be that node misspelt, which would silently go unobserved."""
    spare = [column for place, column in enumerate(frame.columns) if place not in used]
    if spare and absent:
        raise InputError(
            f"The column {spare[0]!r} is not a variable of this network. {nearest(spare[0], absent)} "
            "Rename it or leave it out."
        )


def evidence_rows(network: Network, frame: pd.DataFrame, skipped: int | None = None) -> Array:
    """Rows of evidence (n, variables). A gap or an absent column is unobserved, as is the `skipped` variable."""
    rows = np.full((len(frame), len(network.states)), FREE, np.int32, order="F")
    names, used, absent = column_names(frame), set[int](), []
    for v, node in enumerate(network.states):
        column, places = column_for(frame, names, node)
        used.update(places)
        if v != skipped and column is None:
            absent.append(node)
        elif v != skipped:
            rows[:, v] = numbered(column, network.state_numbers[v])
    refuse_strays(frame, used, absent)
    return np.ascontiguousarray(rows)


def as_frame(network: Network, states: Array) -> pd.DataFrame:
    """Rows of state numbers (n, variables) as labels."""
    columns = zip(network.states.items(), states.T, strict=True)
    return pd.DataFrame({node: as_index(labels).take(column) for (node, labels), column in columns})


def joint_index(network: Network, keep: list[int]) -> pd.Index:
    """The joint states of some variables, in C order."""
    levels = [as_index(labels).rename(node) for node, labels in network.states_of(keep).items()]
    if len(levels) == 1:
        return levels[0]
    codes = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
    return pd.MultiIndex(levels, codes, names=[level.name for level in levels])


def safe_name(node: Hashable) -> str:
    """A node's name as ArviZ, netCDF and PyMC can hold it."""
    name = spelling(node).replace("/", "\N{DIVISION SLASH}")
    return f"{name}_" if name in ("chain", "draw", "row", "node", "") else name


def dimension(node: Hashable) -> str:
    """The name of the dimension that runs over a node's states."""
    return f"{safe_name(node)}_states"
