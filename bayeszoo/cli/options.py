"""Turn a model's constructor arguments into options of the same names."""

import ast
import inspect
import json
import re
from typing import Any

import click

from bayeszoo.registry import concept_of


class _Value(click.ParamType):
    """A number, a list such as 1,2,3, JSON or a Python literal; anything else is text."""

    name = "value"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(value)
            except (ValueError, SyntaxError, TypeError):
                continue
        return value


def flags(name: str) -> list[str]:
    """--some-name, with --some_name accepted too."""
    return list(dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"]))


#: An entry of a class's docstring, such as "max_iter, tol: EM stops when ...", with its indented further lines.
_ENTRY = re.compile(r"^(\w+(?:, \w+)*): (.*(?:\n    .*)*)\n?", re.MULTILINE)
#: For options that have no such entry.
_HELP = {
    "missing": "error, or drop to leave out rows with gaps.",
    "draws": "Draws a chain.",
    "tune": "Warm-up steps a chain.",
    "chains": "Number of chains.",
    "alpha": "The prior's successes, in Beta(alpha, beta).",
    "beta": "The prior's failures, in Beta(alpha, beta).",
    "success": "The label that counts as a success.",
    "shape": "The prior's events, in Gamma(shape, rate).",
    "rate": "The prior's exposure, in Gamma(shape, rate).",
    "pool": "Let the groups share a prior that is learnt from them.",
    "spread_scale": "With --pool, how much the groups are expected to differ.",
    "concentration": "The prior's count for each category.",
    "fit_intercept": "Whether the model has an intercept.",
}


def about(cls: Any) -> str:
    """A model's help: its docstring, less the entries that become its options' help."""
    paragraphs = _ENTRY.sub("", inspect.getdoc(cls) or "").split("\n\n")
    return "\n\n".join(f"\b\n{part.strip()}" for part in paragraphs if part.strip())


def _hints(cls: Any) -> dict[str, str]:
    methods = {"method": f"analytic, {', '.join(concept_of(cls()).samplers)} or auto."}
    entries = {
        name: (f"{names}: " if "," in names else "") + " ".join(text.split())
        for names, text in _ENTRY.findall(inspect.getdoc(cls) or "")
        for name in names.split(", ")
    }
    return _HELP | methods | entries


def model_options(cls: Any) -> list[click.Option]:
    """Unset options come back as None, which leaves the constructor's default."""
    made = [
        click.Option(
            ["--seed", "--random-state", "random_state"],
            type=click.IntRange(0),
            help="Makes the run repeatable.",
        )
    ]
    hints = _hints(cls)
    for name, parameter in inspect.signature(cls).parameters.items():
        if name == "random_state":
            continue
        annotation = re.sub(r"<class '(\w+)'>", r"\1", str(parameter.annotation)).removesuffix(" | None")
        default = "" if parameter.default is None else f"[default: {parameter.default}]"
        hint = f"{hints.get(name, '')} {default}".strip()
        if annotation == "bool":
            dashed = name.replace("_", "-")
            made.append(click.Option([f"--{dashed}/--no-{dashed}", name], default=None, help=hint))
        else:
            kind = {"int": click.INT, "str": click.STRING}.get(annotation, _Value())
            made.append(click.Option([*flags(name), name], type=kind, help=hint))
    return made


def scheduler_option() -> click.Option:
    """For a model whose `fit` takes Dask collections."""
    hint = "Work on Dask: a scheduler's address, 'threads' or 'processes'."
    return click.Option(["--scheduler"], metavar="ADDRESS", help=hint)


def column_option(name: str) -> click.Option:
    """The option for an argument of `fit` that has a value for each row."""
    number = ", or one number" if name in ("trials", "exposure") else ""
    return click.Option([*flags(name), name], metavar="COLUMN", help=f"The column of {name}{number}.")


def reading_options() -> list[click.Option]:
    """What settles an ambiguous file; the keywords of `read_table`."""
    return [
        click.Option(["--delimiter"], help="The character between cells, or 'tab'."),
        click.Option(["--decimal"], type=click.Choice([".", ","]), help="The decimal mark."),
        click.Option(["--encoding"], help="Such as cp1250 or shift_jis."),
        click.Option(
            ["--header"], type=click.IntRange(0), metavar="LINE", help="The line with the names; 0 for none."
        ),
        click.Option(["--sheet"], help="The sheet of a workbook."),
        click.Option(
            ["--text"], multiple=True, metavar="COLUMN", help="Keep this column's cells exactly as typed."
        ),
    ]


def given(values: dict[str, Any], among: list[click.Option]) -> dict[str, Any]:
    """The values that the user set for some options."""
    return {
        o.name: values[o.name]
        for o in among
        if o.name and values.get(o.name) is not None and values[o.name] != ()
    }
