"""What the wheel ships, and what users find under `bz.`."""

import inspect
import pkgutil
import tomllib
from pathlib import Path

import pytest

import bayeszoo as bz


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {module.name for module in pkgutil.walk_packages(bz.__path__, "bayeszoo.") if module.ispkg}
    assert set(listed["packages"]) == {"bayeszoo", *found}


def undocumented(cls):
    """The public methods and properties that our own classes define, and that no class in the line describes."""
    members = [
        (key, value)
        for base in cls.__mro__
        if base.__module__.startswith("bayeszoo")
        for key, value in vars(base).items()
        if not key.startswith("_") and hasattr(value, "__get__")
    ]
    return {key for key, _ in members} - {key for key, value in members if value.__doc__}


@pytest.mark.parametrize("name", bz.__all__)
def test_every_public_name_has_a_docstring(name):
    public = getattr(bz, name)
    assert public.__doc__
    assert not inspect.isclass(public) or undocumented(public) == set()
