"""Collections of documents in files: one a line, one a file, or bags of words in LDA-C or UCI format."""

import gzip
import io
import re
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo.core import options
from bayeszoo.core.errors import DataWarning, InputError, listing, warn
from bayeszoo.io.atomic import PathLike
from bayeszoo.io.table.formats import detect_encoding

FORMATS = ("lines", "ldac", "uci")
#: The most documents, and the highest word number, that a bag of words may declare.
MAX_INDEX = 50_000_000

_LDAC_LINE = re.compile(r"\s*[0-9]{1,9}(?:[ \t]+[0-9]{1,9}:[0-9]{1,9})*+\s*")
_LDAC_START = re.compile(
    r"(?:[ \t]*0[ \t]*\n)*[ \t]*[0-9]+[ \t]+[0-9]+:[0-9]+(?:[ \t]+[0-9]+:|[ \t]*(?:\n|\Z))"
)
_UCI_HEADER = re.compile(
    r"\s*([0-9]+)[ \t]*\n\s*([0-9]+)[ \t]*\n\s*([0-9]+)[ \t]*\n(?=\s*[0-9]+[ \t]+[0-9]+[ \t]+[0-9]+\s)"
)
_UCI_LINE = re.compile(r"\s*(?:[0-9]{1,9}\s+[0-9]{1,9}\s+[0-9]{1,9}\s*)?")


class _NotText(InputError):
    pass


def _text(path: PathLike, encoding: str | None) -> str:
    """A file's text, unzipped and decoded, with one kind of line end."""
    try:
        content = sys.stdin.buffer.read() if str(path) == "-" else Path(path).expanduser().read_bytes()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    if not encoding and b"\0" in content and content[:2] not in (b"\xff\xfe", b"\xfe\xff"):
        raise _NotText(f"{path} is not a text file.")
    try:
        try:
            text = content.decode(encoding or "utf_8")
        except UnicodeDecodeError:
            text = content.decode(encoding or detect_encoding(content))
    except (UnicodeError, LookupError, InputError) as error:
        raise InputError(f"{path} cannot be decoded. Name its encoding with --encoding.") from error
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _lines(text: str) -> list[str]:
    """Only a newline ends a line: `splitlines` would also cut at form feeds and shift the rows."""
    return text.removesuffix("\n").split("\n") if text else []


def _folder(folder: Path, encoding: str | None) -> pd.Series:
    texts, skipped = {}, []
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder)
        if file.is_file() and not any(part.startswith(".") for part in name.parts):
            try:
                texts[name.as_posix()] = _text(file, encoding)
            except _NotText:
                skipped.append(name.as_posix())
    if skipped:
        warn(DataWarning(f"Left out what is not text: {listing(skipped, 3)}."))
    if not texts:
        raise InputError(f"The folder {folder} holds no text file.")
    return pd.Series(texts, dtype=object).rename_axis("file")


def _refuse_line(path: PathLike, lines: list[str], pattern: re.Pattern[str], first: int, shape: str) -> None:
    for number, line in enumerate(lines, first):
        if not pattern.fullmatch(line):
            raise InputError(f"{path}, line {number}, should be {shape}, but it is {line!r:.60}.")


def _ldac(path: PathLike, text: str) -> tuple[np.ndarray, int, int]:
    """The entries as rows of (document, word, count), from 0; and the numbers of documents and words."""
    lines = _lines(text.rstrip())
    _refuse_line(path, lines, _LDAC_LINE, 1, "a number of words and then word:count pairs")
    pairs = np.array([line.count(":") for line in lines], dtype=int)
    numbers = np.fromstring(text.replace(":", " "), np.int32, sep=" ") if lines else np.empty(0, np.int32)
    heads = np.cumsum(2 * pairs + 1) - (2 * pairs + 1)
    for line in np.flatnonzero(numbers[heads] != pairs)[:1]:
        raise InputError(
            f"{path}, line {line + 1}, announces {numbers[heads[line]]} words, but it has {pairs[line]}."
        )
    rows = np.repeat(np.arange(len(lines), dtype=np.int32), pairs)
    entries = np.column_stack([rows, np.delete(numbers, heads).reshape(-1, 2)])
    return entries, len(lines), int(entries[:, 1].max(initial=-1)) + 1


def _uci(path: PathLike, text: str) -> tuple[np.ndarray, int, int]:
    """As `_ldac`. The file numbers its documents and words from 1."""
    if not (header := _UCI_HEADER.match(text + "\n")):
        raise InputError(
            f"{path} should start with three lines: the numbers of documents, words and entries."
        )
    (documents, words, size), body = map(int, header.groups()), text[header.end() :]
    try:
        entries = np.loadtxt(io.StringIO(body), np.int32, comments=None, ndmin=2) - np.array(
            [1, 1, 0], np.int32
        )
    except ValueError as error:
        _refuse_line(
            path, _lines(body), _UCI_LINE, header[0].count("\n") + 1, "a document, a word and a count"
        )
        raise InputError(f"{path} cannot be read: {error}") from error
    if len(entries) != size:
        raise InputError(f"{path} announces {size:,} entries, but it has {len(entries):,}. Is it cut short?")
    outside = (entries < 0).any(axis=1) | (entries[:, 0] >= documents) | (entries[:, 1] >= words)
    for entry in np.flatnonzero(outside)[:1]:
        raise InputError(
            f"{path}, entry {entry + 1}, needs a document from 1 to {documents}, a word from 1 to {words} and a count "
            f"of 0 or more, but it is {' '.join(map(str, entries[entry] + [1, 1, 0]))}."
        )
    return entries, documents, words


def _vocabulary_beside(path: Path) -> Path | None:
    """vocab.NAME.txt for docword.NAME.txt, as UCI names them; else NAME.vocab or vocab.txt."""
    name = path.name.removesuffix(".gz")
    names = [name.replace("docword", "vocab", 1)] * name.startswith("docword") + [
        f"{Path(name).stem}.vocab",
        "vocab.txt",
    ]
    return next((file for name in names if (file := path.parent / name).is_file()), None)


def read_words(path: PathLike, encoding: str | None = None) -> list[str]:
    """A file with one word a line."""
    return [line.strip() for line in _lines(_text(path, encoding).rstrip())]


def read_corpus(
    path: PathLike, format: str | None = None, vocabulary: PathLike | None = None, encoding: str | None = None
) -> dict[str, Any]:
    """Read documents for a topic model: `model.fit(read_corpus(path))`, and likewise `transform` or `bz.check`.

    A folder gives one text for each file in it or below it, by file name. A file, which may be gzipped or "-"
    for standard input, holds one text a line, by line number, or a bag of words in LDA-C or UCI format. Its
    first lines tell which, unless `format` is "lines", "ldac" or "uci". The words of a bag are in the file
    `vocabulary`, one a line, by default a vocab.txt beside it.

    Returns `fit`'s arguments: {"X": Series of texts}, or {"X": sparse counts (D, V), "vocabulary": V words or None}.
    """
    place = Path(path).expanduser()
    text = "" if place.is_dir() else _text(path, encoding)
    if format is None:
        format = (
            "ldac" if _LDAC_START.match(text) else "uci" if _UCI_HEADER.match(text[:1000] + "\n") else "lines"
        )
    if options.one_of("format", format, FORMATS) == "lines" or place.is_dir():
        if vocabulary is not None:
            raise InputError(f"{path} holds texts, and a vocabulary is only for LDA-C and UCI files.")
        lines = _lines(text)
        index = pd.RangeIndex(1, len(lines) + 1, name="line")
        return {"X": _folder(place, encoding) if place.is_dir() else pd.Series(lines, index, dtype=object)}
    entries, documents, width = (_ldac if format == "ldac" else _uci)(path, text)
    if max(documents, width) > MAX_INDEX:
        raise InputError(
            f"{path} has {documents:,} documents and {width:,} words; the limit is {MAX_INDEX:,} of each."
        )
    source = vocabulary or (None if str(path) == "-" else _vocabulary_beside(place))
    words = read_words(source, encoding) if source else None
    if words is not None and (len(words) < width or (format == "uci" and len(words) > width)):
        raise InputError(
            f"{path} has {width:,} words, but {source} lists {len(words):,}. Name the right --vocabulary."
        )
    shape = documents, width if words is None else len(words)
    return {
        "X": sparse.csr_array((entries[:, 2], (entries[:, 0], entries[:, 1])), shape),
        "vocabulary": words,
    }
