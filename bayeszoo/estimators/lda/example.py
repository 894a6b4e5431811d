"""A small real corpus that needs no download: the docstrings in libraries that bayeszoo uses."""

import ast
import re
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

_SOURCES = {
    "networkx": "algorithms/[cs]*/*.py",
    "matplotlib": "axes/_axes.py",
    "sklearn": "linear_model/_*.py",
}
# The prose ends where examples or references begin. Headings, lines of types and inline code are not prose.
_END = re.compile(r"\n\s*(?:Examples|References|See Also)\n\s*-{3,}|>>>")
_MARKUP = re.compile(r"(?m)^.+\n *-{3,}$|^.+ : .+$|:\w+:|`+[^`]*`+|%\(\w+\)s|\\\w+|\[\w+\]_")


def docstrings() -> pd.Series:
    """Texts by "package.function"; they follow the installed versions."""
    texts = {}
    for package, pattern in _SOURCES.items():
        spec = find_spec(package)
        assert spec is not None and spec.origin is not None
        for file in sorted(Path(spec.origin).parent.glob(pattern)):
            body = ast.parse(file.read_bytes()).body
            methods = [item for owner in body if isinstance(owner, ast.ClassDef) for item in owner.body]
            for node in body + methods:
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    prose = _MARKUP.sub(" ", _END.split(ast.get_docstring(node) or "")[0]).split()
                    if len(prose) >= 30:
                        texts[f"{package}.{node.name}"] = " ".join(prose)
    return pd.Series(texts, name="docstring")
