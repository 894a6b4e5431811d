"""Design matrices from formulas, by formulaic.

formulaic evaluates Python, and a saved model holds its formula. So that opening a file never runs code, a
formula may use only columns, arithmetic, comparisons, formulaic's transforms and NumPy's elementwise functions.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial, update_wrapper
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError, FormulaParsingError
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.stateful_transforms import stateful_eval

from bayeszoo.core.design import MAX_COLUMNS
from bayeszoo.core.errors import InputError, nearest
from bayeszoo.core.records import Array, record
from bayeszoo.estimators import inputs, labels
from bayeszoo.estimators.inputs import as_label
from bayeszoo.estimators.labels import Labels

STATEFUL = {"bs", "cc", "cr", "cs", "center", "poly", "scale", "standardize"}
_CONTRASTS = {"Treatment", "Sum", "Helmert", "Diff", "Poly"}
_FUNCTIONS = {"C", "I", "abs", "log", "log2", "log10", "exp", "exp2", "exp10"} | STATEFUL | _CONTRASTS
_ATTRIBUTES = {
    "np": {name for name, value in vars(np).items() if isinstance(value, np.ufunc)} | {"clip", "where", "pi"},
    "contr": {"treatment", "SAS", "sum", "helmert", "diff", "poly"},
}
# New rows often lie outside the fit's range, where formulaic's bs would refuse them. Its other splines extend.
_DEFAULTS = {"bs": update_wrapper(partial(TRANSFORMS["bs"], extrapolation="extend"), TRANSFORMS["bs"])}
_BACKTICKS = "A name with spaces or signs goes between backticks, as in y ~ `Area (m2)`."
_SYNTAX = (
    *(ast.Call, ast.keyword, ast.Constant, ast.List, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.Compare),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)


@contextmanager
def explained(text: str) -> Iterator[None]:
    """Whatever goes wrong inside becomes an InputError about the formula."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except (FormulaicError, SyntaxError, TypeError, ValueError, IndexError, ArithmeticError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        hint = f" {_BACKTICKS}" if isinstance(error, FormulaParsingError | SyntaxError) else ""
        raise InputError(f"Cannot use the formula {text!r}: {reason}.{hint}") from error


def syntax_tree(factor: Any) -> tuple[ast.expr, dict[str, str]] | None:
    """A factor's code, if it has any, and the columns behind the names that stand for those in backticks."""
    if factor.eval_method is not Factor.EvalMethod.PYTHON:
        return None
    aliases: dict[str, str] = {}
    return ast.parse(sanitize_variable_names(factor.expr, {}, aliases), mode="eval").body, aliases


def _spelt(name: str) -> str:
    """As the first mention of a name in backticks stands in code."""
    return str(sanitize_variable_names(f"`{name}`", {}, {}))


def calls_in(tree: ast.AST, names: set[str]) -> list[tuple[str, ast.Call]]:
    """The calls of the named functions, each with its name."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [(name, call) for call in calls if (name := getattr(call.func, "id", "")) in names]


def _columns_in(factor: Any) -> list[str]:
    """The names that a factor reads. It is refused if it could do anything but compute with them."""
    if (code := syntax_tree(factor)) is None:
        return [factor.expr] if factor.eval_method is Factor.EvalMethod.LOOKUP else []
    tree, aliases = code

    def walk(node: ast.AST, called: bool = False, stateful: bool = False) -> Iterator[str]:
        match node:
            case ast.Name(name) if name in (_FUNCTIONS if called else _CONTRASTS):
                return
            case ast.Name(name) if not called:
                yield aliases.get(name, name)
                return
            case ast.Attribute(ast.Name(module), name) if name in _ATTRIBUTES.get(module, ()):
                return
        # formulaic pastes the text of a stateful call into code, between quotes.
        quoting = stateful and isinstance(node, ast.Constant) and set(str(node.value)) & set("\"'\\")
        if called or quoting or not isinstance(node, _SYNTAX):
            raise InputError(
                f"A formula cannot use {ast.unparse(node)!r}. It takes columns, arithmetic, comparisons, "
                f"np.log and the like, and {', '.join(sorted(_FUNCTIONS))}. Compute anything else as a column."
            )
        function = node.func if isinstance(node, ast.Call) else None
        for child in ast.iter_child_nodes(node):
            yield from walk(child, child is function, stateful or getattr(function, "id", "") in STATEFUL)

    return list(walk(tree))


@dataclass(frozen=True)
class Parsed:
    """The `response` factor, if any, the right side's `terms`, and the columns that each side reads."""

    response: Any
    terms: Any
    targets: tuple[str, ...]
    predictors: tuple[str, ...]

    @property
    def intercept(self) -> bool:
        """Whether a constant is among the terms."""
        return any(term.degree == 0 for term in self.terms)

    @property
    def factors(self) -> list[Any]:
        """The distinct factors of the other terms."""
        return list(dict.fromkeys(factor for term in self.terms if term.degree for factor in term.factors))


@lru_cache(64)
def parse(text: str, available: tuple[str, ...], intercept: bool) -> Parsed:
    """`available` are the columns that "." stands for. Without `intercept`, the formula's own is taken out."""
    with explained(text):
        whole = formulaic.Formula(text, _context={"__formulaic_variables_available__": available})
        left, right = getattr(whole, "lhs", ()), getattr(whole, "rhs", whole)
        if (
            not isinstance(right, formulaic.SimpleFormula)
            or isinstance(left, formulaic.StructuredFormula)
            or sum(len(term.factors) for term in left) > 1
        ):
            raise InputError(
                f"The formula {text!r} must have the form 'y ~ a + b' or 'a + b', with one response."
            )
        response = next((factor for term in left for factor in term.factors), None)
        terms = formulaic.SimpleFormula([term for term in right if intercept or term.degree])
        predictors = [name for term in terms for factor in term.factors for name in _columns_in(factor)]
        targets = _columns_in(response) if response is not None else []
    return Parsed(response, terms, tuple(dict.fromkeys(targets)), tuple(dict.fromkeys(predictors)))


def select(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """The columns that a formula reads."""
    for name in names:
        if name not in frame.columns:
            cut = any(name in str(column) and not str(column).isidentifier() for column in frame.columns)
            raise InputError(
                f"The formula uses {name!r}, which is not a column of X. {nearest(name, frame.columns)}"
                + f" {_BACKTICKS}" * cut
            )
    return frame[list(names)]


def evaluate(code: str, columns: Mapping[Any, Any], state: dict[str, Any]) -> Any:
    """The value of code from a parsed formula. Transforms add what `state` lacks."""
    return stateful_eval(code, {**TRANSFORMS, **_DEFAULTS, **columns}, None, state, None)


def _values(factor: Any, frame: pd.DataFrame, state: dict[str, Any]) -> Any:
    if factor.eval_method is Factor.EvalMethod.LOOKUP:
        return frame[factor.expr]
    return evaluate(factor.expr, dict(frame.items()), state)


def _as_levels(factor: Any, frame: pd.DataFrame, state: dict[str, Any]) -> pd.Series | None:
    """A categorical factor's values, or None for any other factor."""
    values = _values(factor, frame, state)
    marked = getattr(getattr(values, "__formulaic_metadata__", None), "kind", None) is Factor.Kind.CATEGORICAL
    values = getattr(values, "__wrapped__", values)
    if marked or (isinstance(values, pd.Series) and values.dtype.kind == "O"):
        return pd.Series(values, frame.index, name=factor.expr)
    return None


def _require_spread(call: str, state: dict[str, Any]) -> None:
    """Refuse a transform that would divide by zero, or by what rounding leaves of it."""
    if "norms2" in state:
        # A polynomial of degree k vanishes on k distinct values.
        norms = np.sqrt([state["norms2"][k] for k in range(len(state["norms2"]))])
        steps = norms[1:] / norms[:-1]
        if np.isfinite(state["alpha"][0]) and not np.all(
            steps > 1e-14 * abs(state["alpha"][0]) + 1e-10 * steps[0]
        ):
            raise InputError(
                f"{call} needs at least {len(norms)} distinct values. Lower its degree, or leave it out."
            )
    elif state.get("scale") is not None:
        center = 0.0 if state["center"] is None else state["center"]
        if np.all(np.isfinite(center)) and not np.all(np.abs(state["scale"]) > 1e-14 * np.abs(center)):
            raise InputError(f"{call} needs values that vary, but they are constant. Leave it out.")


@record("design.formula")
class Formula:
    """A formula, with what the first rows fixed.

    state: of transforms such as `center`. levels: of each categorical factor. names: of the design's columns.
    derived: the columns, such as x:z, that are built from the same data as a simpler one.
    """

    text: str
    available: tuple[str, ...]
    intercept: bool
    state: dict[str, Any]
    levels: dict[str, Labels]
    names: tuple[str, ...] = ()
    derived: tuple[int, ...] = ()

    @property
    def parsed(self) -> Parsed:
        """The text's terms."""
        return parse(self.text, self.available, self.intercept)

    @property
    def transformed_response(self) -> str:
        """The left side, such as "log(y)"; empty if there is none or it is a plain column."""
        left = self.parsed.response
        return "" if left is None or left.expr in self.parsed.targets else str(left.expr)

    def levels_in(self, frame: pd.DataFrame, factors: list[Any]) -> dict[str, tuple[Array, Labels]]:
        """For the categorical ones among the factors, each row's level number, and the levels that occur."""
        with explained(self.text):
            values = {factor.expr: _as_levels(factor, frame, self.state) for factor in factors}
        found = {
            expr: labels.used(*labels.encode(own, "X")) for expr, own in values.items() if own is not None
        }
        for term in self.parsed.terms:
            size = np.prod([float(len(found[f.expr][1])) for f in term.factors if f.expr in found])
            if size > MAX_COLUMNS:
                raise InputError(
                    f"{term} would make {size:,.0f} columns, and the limit is {MAX_COLUMNS:,}. Is it an ID?"
                )
        return found

    def _require_distinct_names(self) -> None:
        """Refuse names in backticks that formulaic would get wrong in code.

        It spells both `a b` and `a-b` as a_b, and takes one column, or its state, for the other. A second mention
        gets a random spelling, under which a transform never finds its state again.
        """
        parsed, words = self.parsed, re.findall(r"`([^`]+)`|(\w+)", self.text)
        named = {*parsed.predictors, *map("".join, words)} & {*self.available}
        for tree, aliases in filter(None, map(syntax_tree, filter(None, [parsed.response, *parsed.factors]))):
            stateful = {
                getattr(node, "id", "") for _, call in calls_in(tree, STATEFUL) for node in ast.walk(call)
            }
            for alias, name in aliases.items():
                if len(alike := sorted(other for other in named if _spelt(other) == _spelt(name))) > 1:
                    raise InputError(f"A formula cannot tell {alike[0]!r} from {alike[1]!r}. Rename one.")
                if alias in stateful and alias != _spelt(name):
                    raise InputError(
                        f"A transform cannot repeat `{name}` in one term. Rename it without spaces or signs."
                    )

    def learned(self, frame: pd.DataFrame, targets: pd.DataFrame) -> "Formula":
        """With the levels and names that these rows give, and any state that it lacks."""
        self._require_distinct_names()
        parsed, draft = self.parsed, replace(self, state=dict(self.state))
        with explained(self.text):
            if parsed.response is not None:
                _values(parsed.response, targets, draft.state)
            levels = {expr: own for expr, (_, own) in draft.levels_in(frame, parsed.factors).items()}
            for call, state in draft.state.items():
                _require_spread(call, state)
            draft = replace(draft, levels=levels)
            spec = draft._spec().get_model_matrix(frame.iloc[:1], context=_DEFAULTS).model_spec
        # C(x, levels=...) overrides the levels found.
        levels = {expr: tuple(map(as_label, spec.encoder_state[expr][1]["categories"])) for expr in levels}
        used: set[str] = set()
        derived = []
        for term in sorted(parsed.terms, key=lambda term: (term.degree, not _is_plain(term))):
            columns = {name for factor in term.factors for name in _columns_in(factor)}
            derived += [j - parsed.intercept for j in spec.term_indices[term]] if columns & used else []
            used |= columns
        return replace(
            draft, levels=levels, names=tuple(spec.column_names[parsed.intercept :]), derived=tuple(derived)
        )

    def _spec(self, without: Any = None) -> Any:
        encoders = {
            expr: (Factor.Kind.CATEGORICAL, {"categories": list(own)}) for expr, own in self.levels.items()
        }
        return formulaic.ModelSpec(
            formulaic.SimpleFormula([term for term in self.parsed.terms if term is not without]),
            output="numpy",
            na_action="ignore",
            transform_state=self.state,
            encoder_state=encoders,
        )

    def level_numbers(self, factor: Any, frame: pd.DataFrame) -> Array:
        """Each row's place among a categorical factor's levels. An unknown level or a gap is an error."""
        with explained(self.text):
            values = _as_levels(factor, frame, self.state)
            numbers = labels.encode(values, "X", self.levels[factor.expr])[0]
        inputs.refuse(values, numbers < 0, "X", "a level is needed")
        return numbers

    def _respelt(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With the label 1 where the fit had "1", or the reverse. formulaic would take it for the baseline."""
        frame = frame.reset_index(drop=True)
        for factor in self.parsed.factors:
            known = {*self.levels.get(factor.expr, ())}
            spelt = {str(level): level for level in known}
            for name in _columns_in(factor)[:1] if known else ():
                seen = frame[name].cat.categories.tolist() if frame[name].dtype == "category" else []
                new = {label: label if label in known else spelt.get(str(label), label) for label in seen}
                # Levels that are computed from the column, as in C(g == 'a'), are not its labels.
                if [*new.values()] != seen and _values(factor, frame, self.state).dtype == "category":
                    frame[name] = frame[name].map(new)
        return frame

    def columns(self, frame: pd.DataFrame, without: Any = None) -> tuple[Array, tuple[str, ...]]:
        """The design of at least one row, less the intercept and any term `without`, and its columns' names."""
        for factor in self.parsed.factors:
            if factor.expr in self.levels and (without is None or factor not in without.factors):
                self.level_numbers(factor, frame)
        with explained(self.text):
            found = self._spec(without).get_model_matrix(self._respelt(frame), context=_DEFAULTS)
            matrix = np.asarray(found, dtype=float)[:, self.parsed.intercept :]
        names = tuple(found.model_spec.column_names[self.parsed.intercept :])
        return inputs.real(pd.DataFrame(matrix, frame.index, names, copy=False), "X"), names

    def matrix(self, frame: pd.DataFrame) -> Array:
        """The design (n, p), without the intercept's column."""
        return (
            self.columns(frame)[0] if len(frame) and self.names else np.empty((len(frame), len(self.names)))
        )

    def response(self, targets: pd.DataFrame) -> pd.Series:
        """The left side's values."""
        with explained(self.text):
            values = _values(self.parsed.response, targets, self.state)
            return pd.Series(
                getattr(values, "__wrapped__", values), targets.index, name=self.parsed.response.expr
            )


def _is_plain(term: Any) -> bool:
    return all(factor.eval_method is Factor.EvalMethod.LOOKUP for factor in term.factors)
