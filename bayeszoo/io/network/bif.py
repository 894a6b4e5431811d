"""The Bayesian Interchange Format, in the dialects of bnlearn, JavaBayes and aGrUM.

    variable B { type discrete [ 2 ] { y, n }; }
    probability ( B | A ) { (lo) 0.1, 0.9; (hi) 0.9, 0.1; }

Rows are matched by their labels. In a `table` row the child's state changes slowest, and a `default` row serves
the parent states that have no other. Commas and the bar are optional, and names may be quoted.
"""

import json
import re
from itertools import chain, product
from typing import Any

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.factor import Labels, spelling
from bayeszoo.core.network.named import Network
from bayeszoo.core.records import Array
from bayeszoo.io.network.draft import Draft

# A row's numbers and its position in the text.
type _Row = tuple[list[float], int]

_QUOTED = r'"(?:[^"\\\n]|\\.)*"'
_ASIDE = re.compile(
    rf"""{_QUOTED} | //[^\n]* | /\*.*?(?:\*/|\Z)
    | (?P<states>\]\s*\{{)
    | (?P<before>[{{;\n])[ \t]*property[ \t]+(?P<property>(?![,|)])(?:{_QUOTED}|[^;\n}}])*)(?=[;\n}}])""",
    re.VERBOSE | re.DOTALL,
)
_BLOCK = re.compile(
    r"""[\s;]*+(?:
      (?P<probability>probability\s*\(([^(){};]*)\)\s*\{([^{}]*)\})
    | (?P<variable>variable\s+([^\s{}]+)\s*\{[\s;]*type\s+discrete\s*\[\s*(\d{1,9})\s*\]\s*\{([^{};]*)\}[\s;]*\})
    | network\b[^{};]*\{[\s;]*\}
    | (?P<end>\Z))""",
    re.VERBOSE,
)
_FORMS = {
    "variable": "variable NAME { type discrete [ N ] { STATES }; }",
    "probability": "probability ( NAME | PARENTS ) { ROWS }",
    "network": "network NAME { }",
}
_KEYWORDS = {*_FORMS, "property", "type", "discrete", "table", "default"}


class _Reader:
    """Quoted names are swapped for plain stand-ins first, so that the rest can be split on punctuation."""

    def __init__(self, text: str, source: str) -> None:
        self.quoted: dict[str, str] = {}
        self.stand_ins: dict[str, str] = {}
        self.draft = Draft(source, lambda position: self.text.count("\n", 0, position) + 1)
        self.text = text
        if any(mark in text for mark in ('"', "//", "/*", "property")):
            self.text = _ASIDE.sub(self._set_aside, text)
        self.text = self.text.replace(",", " ").replace("|", " ")

    def _set_aside(self, match: re.Match[str]) -> str:
        if match["states"]:
            return match[0]
        if match["before"]:
            if re.match(r"function\s", match["property"]):
                raise self.draft.fault(
                    match.start("property"),
                    f"'property {match['property'].strip()}' marks a table that lists only a leak and single causes. "
                    "The format does not say whether those rows include the leak, so the table cannot be expanded "
                    "safely. Export the network with full tables.",
                )
            return match["before"]
        if not match[0].startswith('"'):
            return " " + "\n" * match[0].count("\n")
        try:
            name = json.loads(match[0])
        except ValueError:  # Other programs do not escape their backslashes.
            name = match[0][1:-1]
        if re.fullmatch(r"\w+", name) and name not in _KEYWORDS:
            return f" {name} "
        word = self.stand_ins.setdefault(name, f'"{len(self.stand_ins)}"')
        self.quoted[word] = name
        return f" {word} "

    def _names(self, words: list[str]) -> list[str]:
        return [self.quoted.get(word, word) for word in words] if self.quoted else words

    def read(self) -> Network:
        position, tables = 0, []
        while (block := _BLOCK.match(self.text, position)) and block["end"] is None:
            position = block.end()
            if block["probability"]:
                tables.append(block)
            elif block["variable"]:
                (name,), states = self._names([block[5]]), self._names(block[7].split())
                if len(states) != int(block[6]):
                    cause = f"{name!r} is declared with {block[6]} states but lists {len(states)}."
                    raise self.draft.fault(block.start(6), cause)
                self.draft.declare(block.start("variable"), name, states)
        if block is None:
            rest = self.text[position:].lstrip("; \t\r\n")
            word = re.split(r"[\s({]", rest[:40])[0]
            cause = f"Expected a BIF block (network, variable or probability), but found {word or rest[0]!r}."
            if word in _FORMS:
                cause = f"This block is cut short, or does not have the form '{_FORMS[word]}'."
            raise self.draft.fault(len(self.text) - len(rest), cause)
        for block in tables:
            self._table(block)
        return self.draft.finish()

    def _rows(self, block: re.Match[str], child: str, size: int) -> dict[Any, _Row]:
        """A table's rows, by their tuple of parent states, or by "table" or "default"."""
        draft, end, rows = self.draft, block.start(3), dict[Any, _Row]()
        card = len(draft.states[child])
        for statement in block[3].split(";"):
            end += len(statement) + 1
            if not (statement := statement.lstrip()):
                continue
            position = end - 1 - len(statement)
            key: Any
            if statement[0] == "(":
                labels, _, numbers = statement[1:].partition(")")
                key, words = tuple(self._names(labels.split())), numbers.split()
            else:
                key, *words = statement.split()
                if key not in ("table", "default"):
                    raise draft.fault(
                        position, f"Expected a row '(STATES)', 'table' or 'default', but found {key!r}."
                    )
            if len(words) != (needed := size if key == "table" else card):
                cause = f"This row of {child!r} has {len(words)} entries but needs {needed}, and then a semicolon."
                raise draft.fault(position, cause)
            if key in rows or "table" in rows or (rows and key == "table"):
                raise draft.fault(position, f"This row of {child!r} repeats one that is already given.")
            rows[key] = draft.numbers(position, words), position
        return rows

    def _table(self, block: re.Match[str]) -> None:
        draft, start, names = self.draft, block.start("probability"), self._names(block[2].split())
        if not names:
            raise draft.fault(start, "This table names no variable.")
        child, *parents = names
        scope, size = draft.family(start, [*parents, child])
        rows, height = self._rows(block, child, size), size // len(draft.states[child])
        if "table" in rows:
            entries, position = rows["table"]
            return draft.define(position, scope, np.array(entries).reshape(-1, height).T.ravel())
        cells = product(*[draft.states[parent] for parent in parents])
        if len(rows) == height and all(ordered := list(map(rows.get, cells))):
            numbers, positions = zip(*ordered, strict=True)
            return draft.define(start, scope, list(chain.from_iterable(numbers)), positions)
        return draft.define(start, scope, self._with_default(start, child, parents, rows).ravel())

    def _with_default(self, start: int, child: str, parents: list[str], rows: dict[Any, _Row]) -> Array:
        """A table that does not list each row just once: it has a default row, or else a fault."""
        draft, default = self.draft, rows.pop("default", None)
        known = [Labels(draft.states[parent], f"a state of {parent!r}") for parent in parents]
        table = np.full([*map(len, known), len(draft.states[child])], default[0] if default else 0.0)
        for labels, (numbers, position) in rows.items():
            if len(labels) != len(parents):
                raise draft.fault(
                    position, f"This row of {child!r} must name one state for each of {parents}."
                )
            try:
                table[tuple(states[label] for states, label in zip(known, labels, strict=True))] = numbers
            except InputError as error:
                raise draft.fault(position, error) from None
        if default is None:
            lacking = next(cell for cell in product(*known) if cell not in rows)
            raise draft.fault(start, f"The table of {child!r} has no row for ({', '.join(lacking)}).")
        return table


def parse(text: str, source: str) -> Network:
    return _Reader(text, source).read()


def _word(label: object) -> str:
    name = spelling(label)
    plain = re.fullmatch(r"[\w.<>=+-]+(/[\w.<>=+-]+)*", name) and name not in _KEYWORDS
    return name if plain else json.dumps(name, ensure_ascii=False)


def write(network: Network) -> str:
    """bnlearn's dialect, with every digit of every number. A name is quoted only where it has to be."""
    names = [_word(variable) for variable in network.states]
    states = [[_word(state) for state in labels] for labels in network.states.values()]
    lines = ["network unknown {", "}"]
    for name, labels in zip(names, states, strict=True):
        lines += [f"variable {name} {{", f"  type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};", "}"]
    for (*parents, child), table in zip(network.field.scopes, network.field.tables, strict=True):
        given = f" | {', '.join(names[parent] for parent in parents)}" if parents else ""
        lines.append(f"probability ( {names[child]}{given} ) {{")
        rows = table.reshape(-1, table.shape[-1]).tolist()
        for cell, row in zip(product(*[states[parent] for parent in parents]), rows, strict=True):
            lines.append(f"  {f'({", ".join(cell)})' if parents else 'table'} {', '.join(map(repr, row))};")
        lines.append("}")
    return "\n".join(lines) + "\n"
