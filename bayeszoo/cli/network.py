"""`bayeszoo query`, and how `check`, `fit` and `predict` take network files and tables of labels."""

import io
import warnings
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import click
import pandas as pd

from bayeszoo.cli import adapter, output
from bayeszoo.cli.options import given, model_options, reading_options
from bayeszoo.core.errors import ConvergenceWarning, InputError, listing
from bayeszoo.core.factor import States, spelling
from bayeszoo.estimators.identifiers import why_left_out
from bayeszoo.estimators.network import BayesianNetwork, MarkovRandomField, building, read_network
from bayeszoo.io.atomic import require_writable, write_atomically
from bayeszoo.io.network import is_network_file, read_evidence
from bayeszoo.io.table import Table
from bayeszoo.io.table.cells import folded


def _finding_options() -> list[click.Option]:
    pair = "VARIABLE=STATE"
    return [
        click.Option(["--given", "-g"], multiple=True, metavar=pair, help="An observation; may be repeated."),
        click.Option(
            ["--soft"], multiple=True, metavar="VARIABLE=W1,W2", help="A likelihood for each state."
        ),
        click.Option(["--do"], multiple=True, metavar=pair, help="An intervention; may be repeated."),
        click.Option(["--evidence"], metavar="FILE", help="Observations from a UAI .evid file."),
    ]


def _pairs(option: str, texts: list[str], model: Any) -> dict[str, str]:
    """Names and states may hold "=" themselves, as in CO2Report=>=7.5, so the split is after a known name."""
    known, pairs = model._current().network.numbers, dict[str, str]()
    for text in texts:
        if not (cuts := [i for i, character in enumerate(text) if character == "="]):
            raise InputError(f"{option} takes VARIABLE=..., such as smoke=yes, not {text!r}.")
        cut = next((i for i in cuts if text[:i].strip() in known), cuts[0])
        name, value = text[:cut].strip(), text[cut + 1 :].strip()
        if pairs.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name!r} both as {pairs[name]!r} and as {value!r}.")
    return pairs


def _findings(model: Any, values: dict[str, Any]) -> dict[str, Any]:
    """The keywords of a query."""
    from_file = (
        [f"{v}={state}" for v, state in read_evidence(values["evidence"]).items()]
        if values["evidence"]
        else []
    )
    found = {
        "evidence": _pairs("--given", [*from_file, *values["given"]], model),
        "soft": {
            name: weights.split(",") for name, weights in _pairs("--soft", values["soft"], model).items()
        },
        "do": _pairs("--do", values["do"], model),
    }
    return {name: value for name, value in found.items() if value}


def _open(path: str) -> BayesianNetwork | MarkovRandomField:
    """A network file, or a network that `fit --save` wrote."""
    if Path(path).suffix != ".nc":
        return read_network(path)
    from bayeszoo.estimators.base import load

    if not isinstance(model := load(path), BayesianNetwork | MarkovRandomField):
        raise InputError(f"{path} holds a {type(model).__name__}, not a network.")
    return model.set_params(method="auto", draws=None, tune=None, chains=None)


def _answer(
    model: Any, variables: tuple[str, ...], found: dict[str, Any], joint: bool, best: bool
) -> dict[str, Any]:
    network = model._current().network
    asked = [network.variables[network.numbers[name]] for name in variables]
    if best:
        states = model.most_probable(**found)
        return {"most_probable": {name: states[name] for name in asked or states}}
    if joint and not asked:
        raise InputError("--joint needs the variables whose table it prints.")
    if joint:
        table = model.query(asked, **found)
        cells = (cell if len(asked) > 1 else (cell,) for cell in table.index)
        labels = [
            ", ".join(f"{name}={state}" for name, state in zip(asked, cell, strict=True)) for cell in cells
        ]
        return {"joint": dict(zip(labels, table, strict=True))}
    if asked and not model._samples():
        return {"marginals": {name: model.joint([name], **found).to_dict() for name in asked}}
    marginals = model.marginals(**found)
    return {"marginals": {name: marginals[name] for name in asked or marginals}}


def _show(answer: dict[str, Any]) -> None:
    if "most_probable" in answer:
        for name, state in answer["most_probable"].items():
            output.say(f"{name}={state}")
        return
    tables = answer.get("marginals") or {"Joint probability": answer["joint"]}
    width = max(len(str(state)) for table in tables.values() for state in table)
    lines = []
    for name, table in tables.items():
        lines.append(str(name))
        for state, p in table.items():
            figure = f"{p:.6f}" if p == 0 or p >= 1e-4 else f"{p:.2e}"
            lines.append(f"  {state!s:{width}}  {figure}  {'#' * round(30 * p)}".rstrip())
    output.say("\n".join(lines))


def _save_plot(model: Any, path: str, variables: tuple[str, ...], found: dict[str, Any]) -> None:
    from bayeszoo.plots.network import plot_network

    whole = not variables or len(model.states_) <= 100
    figure, image = plot_network(model, **found, variables=None if whole else variables), io.BytesIO()
    figure.savefig(
        image, format=Path(path).suffix[1:].lower(), dpi=min(150, 8000 / max(figure.get_size_inches()))
    )
    write_atomically(path, image.getvalue())


def _query_options() -> list[click.Option]:
    made = [option for option in model_options(MarkovRandomField) if option.name != "factors"]
    (method,) = (option for option in made if option.name == "method")
    method.help = "analytic for the exact answer, or gibbs to sample. [default: analytic]"
    return made


_QUERY_OPTIONS = _query_options()


@click.command(params=[*_finding_options(), *_QUERY_OPTIONS])
@click.argument("network")
@click.argument("variables", nargs=-1, metavar="[VARIABLE]...")
@click.option("--joint", is_flag=True, help="Print the variables' joint table instead of one table each.")
@click.option("--most-probable", "best", is_flag=True, help="Print the jointly most probable states.")
@click.option(
    "--probability", is_flag=True, help="Also print ln P(evidence), and ln Z for a Markov random field."
)
@click.option("--plot", metavar="FILE", help="Draw the network with its posteriors, as .png, .svg or .pdf.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def query(
    network: str,
    variables: tuple[str, ...],
    joint: bool,
    best: bool,
    probability: bool,
    plot: str | None,
    as_json: bool,
    **values: Any,
) -> int:
    """Print the posterior of each VARIABLE of a NETWORK, or of all.

    NETWORK is a BIF, XMLBIF or UAI file, gzipped or not, or a fitted network's .nc file. The answer is exact,
    or sampled with --method gibbs; then exit code 3 says that the chains did not mix.
    """
    require_writable(plot, network)
    if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot takes a name that ends in .png, .svg or .pdf, not {plot!r}.")
    model = _open(network).set_params(**given(values, _QUERY_OPTIONS))
    found, logs = _findings(model, values), {}
    with output.progress_bars(), warnings.catch_warnings(record=True) as caught:
        answer = _answer(model, variables, found, joint, best)
        if probability:
            logs["log_probability"] = model.log_probability(**found)
        if probability and isinstance(model, MarkovRandomField):
            logs["log_partition"] = model.log_partition(**found)
        if plot:
            _save_plot(model, plot, variables, found)
    doubts = list(dict.fromkeys(str(w.message) for w in caught if w.category is ConvergenceWarning))
    if as_json:
        rows = answer.get("marginals", {}).items()
        summary = {
            f"{name}[{s}]": {"mean": p, "sd": (p * (1 - p)) ** 0.5} for name, t in rows for s, p in t.items()
        }
        output.show_json(answer | logs | {"summary": summary, "converged": not doubts, "doubts": doubts})
    else:
        _show(answer)
        for name, value in logs.items():
            output.say(
                f"{'ln P(evidence)' if name == 'log_probability' else 'ln Z given the evidence'} = {value:.8g}"
            )
        for doubt in doubts:
            output.show_verdict("inconclusive", doubt)
    return output.EXIT_CODES["inconclusive"] if doubts else 0


def _node_columns(table: Table, nodes: Iterable[Hashable]) -> dict[str, Hashable]:
    """The node that each of some columns stands for, in any case."""
    spelt, present = {spelling(node): node for node in nodes}, set(map(folded, table.columns))
    found = {table.column(name): node for name, node in spelt.items() if folded(name) in present}
    # Nodes may differ in case alone, and then a column belongs to the one that it spells.
    return found | {name: spelt[name] for name in table.columns if name in spelt}


def _table(path: str, values: dict[str, Any], states: States) -> Table:
    """The file, in which a node's column is read as that node's states."""
    table = Table(path, **given(values, reading_options()))
    for name, node in _node_columns(table, states).items():
        table.require_labels(name, states[node])
    return table


class Adapter(adapter.Adapter):
    """FILE is a network, whose nodes are the subject, or a table of labels from which to learn the tables."""

    #: The nodes that the structure names, and whether the file's other columns have no use.
    _nodes: frozenset[str] = frozenset()
    _closed = False

    def data_options(self) -> list[click.Option]:
        if self.cls is MarkovRandomField:
            return _finding_options()
        structure = click.Option(
            ["--network"], metavar="FILE", help="Take the edges and states from a network file."
        )
        return [*_finding_options(), structure, *super().data_options()]

    def objection(self, column: pd.Series) -> str | None:
        if column.name in self._nodes:
            return None
        if self._closed:
            return "not a node"
        fractions = column.dtype.kind == "f" and (column.dropna() % 1 != 0).any()
        return why_left_out(column) or ("not labels" if fractions else None)

    def load(self, path: str, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if self.cls is MarkovRandomField or is_network_file(path):
            model, chosen = _open(path), given(values, self.model_options())
            if unknown := chosen.keys() - model.get_params().keys():
                raise InputError(
                    f"--{unknown.pop().replace('_', '-')} does not apply to the network in {path}."
                )
            found = _findings(model.set_params(**chosen), values)
            return model._as_field(found.pop("do", None)), found
        if given(values, _finding_options()):
            raise InputError("--given, --soft, --do and --evidence go with a network file, not with a table.")
        model = self.cls(**given(values, self.model_options()))
        if values["network"]:
            if not isinstance(source := _open(values["network"]), BayesianNetwork):
                raise InputError("--network takes a Bayesian network, but this is a Markov random field.")
            model.edges, model.tables, model.states = source._specification()
        if model.edges is None:
            raise InputError("Give the structure with --edges 'a -> b, b -> c', or with --network FILE.")
        parents = model._parents()
        table = _table(path, values, building.declared_states(parents, model.tables, model.states))
        self._nodes = frozenset(map(spelling, parents))
        self._closed = bool(model.tables) and self._nodes <= set(table.columns)
        return model, self.fit_arguments(table, values)

    def predict(self, model: Any, path: str, values: dict[str, Any]) -> pd.DataFrame:
        """Fills in every node that the file lacks or has gaps in, with each state's probability."""
        table, nodes = _table(path, values, model.states_), list(map(spelling, model.states_))
        names = _node_columns(table, nodes)
        frame = table.read(list(names)).rename(columns=names) if names else pd.DataFrame()
        targets = [name for name in nodes if name not in frame or frame[name].isna().any()]
        if not targets or not names:
            raise InputError(f"The file needs a column for some nodes but not all: {listing(nodes, 30)}.")
        if spare := [name for name in table.columns if name not in names]:
            click.echo(f"Not nodes, so not used as evidence: {listing(spare)}.", err=True)
        parts = [table.as_typed().reset_index(drop=True)]
        for name in targets:
            chances = model.predict_proba(frame, name).reset_index(drop=True)
            parts += [
                chances.idxmax(axis=1).rename(f"{name}_predicted"),
                output.rounded(chances).add_prefix(f"p_{name}="),
            ]
        return pd.concat(parts, axis=1)
