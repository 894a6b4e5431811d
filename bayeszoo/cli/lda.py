"""Topics from a file or a folder: the top words are printed, and each document's mix is written."""

import warnings
from pathlib import Path
from typing import Any

import click
import pandas as pd
from scipy import sparse

from bayeszoo.cli import adapter, output
from bayeszoo.cli.options import given, reading_options, scheduler_option
from bayeszoo.cli.scheduler import as_dask
from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.records import Array
from bayeszoo.estimators.labels import Labels
from bayeszoo.estimators.lda import documents
from bayeszoo.estimators.parts import is_dask
from bayeszoo.io import corpus
from bayeszoo.io.atomic import require_writable
from bayeszoo.io.table import Table

_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet")
_FEWEST_PARTITIONS, _ROWS_A_PARTITION = 4, 50_000


def _text_columns(table: Table) -> list[str]:
    """The one column whose cells are clearly the longest."""
    sample = next(table.chunks(lenient=True))
    words = {
        name: cells.dropna().astype(str).str.len().mean()
        for name, cells in sample.items()
        if cells.dtype.kind not in "biuf"
    }
    lengths = pd.Series(words, dtype=float).dropna().sort_values(ascending=False)
    if lengths.empty or (len(lengths) > 1 and lengths.iloc[0] < 2 * lengths.iloc[1]):
        raise InputError(
            f"Say which column holds the texts with --column. The file has {listing(table.columns, 30)}."
        )
    return [str(lengths.index[0])]


def _is_table(path: str) -> bool:
    return Path(path.lower().removesuffix(".gz")).suffix in _TABLES


def _joined(frame: pd.DataFrame, columns: list[str], label: str | None) -> pd.Series:
    """The texts of some rows, by their index or by the `label` column. Several columns are joined."""
    cells = frame.astype("string").fillna("")
    texts = cells[columns[0]]
    for name in columns[1:]:
        texts = texts + "\n" + cells[name]
    return texts.set_axis(pd.Index(cells[label])) if label else texts


def _numbered(texts: pd.Series, rows: pd.Series) -> pd.Series:
    return texts.set_axis(pd.Index(rows, name="row"))


def _from_table(path: str, values: dict[str, Any]) -> Any:
    """The texts by row number from 1, or by the --label column. With --scheduler, workers read Parquet."""
    table = Table(path, **given(values, reading_options()))
    columns = [table.column(name) for name in values.get("column") or ()] or _text_columns(table)
    label = table.column(values["label"]) if values.get("label") else None
    used = list(dict.fromkeys([*columns, *filter(None, [label])]))
    if values.get("scheduler") and table.is_parquet_on_disk:
        frame = as_dask(table, used)
        texts = frame.map_partitions(_joined, columns, label)
        if not label:
            rows = frame.assign(row=1)["row"].cumsum()
            texts = texts.map_partitions(_numbered, rows, align_dataframes=False, clear_divisions=True)
    else:
        table.text |= set(used)  # A text such as "None" or "1.0" stays as it is.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipped .* empty lines")
            frame = table.read(used)
        if not label and len(frame) and (first := table.first_line):
            # A blank row is an empty document, so that later rows keep their numbers.
            frame = frame.reindex(range(first, frame.index[-1] + 1))
        texts = _joined(frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row")), columns, label)
    return texts.rename(columns[0] if len(columns) == 1 else tuple(columns))


def _read(path: str, values: dict[str, Any]) -> dict[str, Any]:
    named = values.get("column") or values.get("label") or _is_table(path)
    if values.get("format") == "table" or (named and not values.get("format")):
        return {"X": _from_table(path, values)}
    return corpus.read_corpus(path, values.get("format"), values.get("vocabulary"), values.get("encoding"))


def _partitioned(X: Any) -> Any:
    """Documents that were read here, cut up for the workers."""
    import dask.array as da
    import dask.dataframe as dd

    if is_dask(X):
        return X
    rows = min(-(-X.shape[0] // _FEWEST_PARTITIONS), _ROWS_A_PARTITION) or 1
    if sparse.issparse(X):
        return da.from_array(X, (rows, -1), asarray=False, meta=X[:0])
    return dd.from_pandas(X, chunksize=rows, sort=False)


def _mixes(model: Any, X: Any, labels: Labels, mixes: Array) -> pd.DataFrame:
    """Each document's name, its main topic unless it is empty, and its mix. Bags of words are numbered from 1."""
    name, names = ("document", range(1, len(mixes) + 1)) if sparse.issparse(X) else (X.index.name, labels)
    table = pd.DataFrame(mixes.round(6), columns=model.get_feature_names_out())
    table.insert(
        0, "main_topic", pd.Series(mixes.argmax(axis=1), dtype="Int64").where(model._informed(mixes))
    )
    table.insert(0, name, names, allow_duplicates=True)
    return table


class Adapter(adapter.Adapter):
    def data_options(self) -> list[click.Option]:
        return [
            click.Option(
                ["--column", "-c"],
                multiple=True,
                metavar="COLUMN",
                help="A table's column of texts; several are joined.",
            ),
            click.Option(["--label"], metavar="COLUMN", help="A table's column that names the documents."),
            click.Option(
                ["--format"],
                type=click.Choice(["table", *corpus.FORMATS]),
                help="What FILE holds, if that is not clear.",
            ),
            click.Option(
                ["--vocabulary"],
                metavar="FILE",
                help="The words of an LDA-C or UCI file. [default: vocab.txt beside it]",
            ),
            click.Option(
                ["--output", "-o"],
                metavar="FILE",
                help="With fit: write each document's topic mix to this CSV file.",
            ),
            scheduler_option(),
            *reading_options(),
        ]

    def _load(self, path: str, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        settings = given(values, self.model_options())
        stop_words = settings.get("stop_words")
        if isinstance(stop_words, str) and stop_words not in ("auto", "english", "none"):
            is_list = "," in stop_words and not Path(stop_words).exists()
            settings["stop_words"] = stop_words.split(",") if is_list else corpus.read_words(stop_words)
        return self.cls(**settings), _read(path, values)

    def load(self, path: str, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if values.get("output"):
            raise InputError("A check holds documents out, so it has no mix for each. Use --output with fit.")
        if values.get("scheduler"):
            raise InputError(
                "A check runs the sampler, which needs the whole corpus here. Use --scheduler with fit."
            )
        return self._load(path, values)

    def fit(self, path: str, values: dict[str, Any]) -> Any:
        require_writable(values.get("output"), path, values.get("vocabulary"))
        if values.get("scheduler") and values.get("method") not in (None, "analytic"):
            raise InputError(
                "Only variational EM runs on Dask. Leave out --method, or leave out --scheduler."
            )
        model, arguments = self._load(path, values)
        if values.get("scheduler"):
            model.set_params(method="analytic").fit(**arguments | {"X": _partitioned(arguments["X"])})
        else:
            model.fit(**arguments)
        self._written = values.get("output")
        if self._written:
            output.write_csv(
                _mixes(model, arguments["X"], model.coords_["document"], model.doc_topic_), self._written
            )
        return model

    def exit_code(self, model: Any) -> int:
        """Topics that do not reproduce are a finding, which the table shows, and no failure of the fit."""
        return 0

    def results(self, model: Any) -> dict[str, Any]:
        topics = model.topics().assign(words=model.top_words())
        return {"summary": model.summary(), "topics": topics.assign(doc_topic_prior=model.doc_topic_prior_)}

    def show(self, model: Any) -> None:
        topics = model.topics()
        output.show_table(topics.round(3), len(topics))
        output.say()
        output.say(
            f"Each document's mix: {self._written}"
            if self._written
            else "For each document's mix, add --output FILE."
        )

    def predict(self, model: Any, path: str, values: dict[str, Any]) -> pd.DataFrame:
        arguments = _read(path, values | {"column": model.columns_.get("X") if _is_table(path) else None})
        X, words = arguments["X"], arguments.get("vocabulary")
        if sparse.issparse(X) and words is None:
            # An LDA-C file does not say how many words there are, so it may stop short of the fit's or pass it.
            known = getattr(model, "feature_names_in_", range(getattr(model, "n_features_in_", 0)))
            if not len(known):
                raise InputError(f"The model was fitted to texts, so {path} needs a vocab.txt beside it.")
            words = [*known, *range(len(known), X.shape[1])][: X.shape[1]]
        found = documents.read(X, words)
        return _mixes(model, X, found.labels, model._mixes(model._encode(found)))
