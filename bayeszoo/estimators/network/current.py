"""The network that the options describe just now, and its junction trees, kept for as long as they hold."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Number
from operator import is_
from typing import Any
from zlib import crc32

import numpy as np

from bayeszoo.analytic.network.inference import JunctionTree
from bayeszoo.core.errors import InputError
from bayeszoo.core.factor import Factor
from bayeszoo.core.network.field import FREE
from bayeszoo.core.network.named import Network
from bayeszoo.core.network.plan import MAX_BYTES
from bayeszoo.estimators.network.question import Findings, Question, encode, findings, pose

_KEPT_INTERVENTIONS = 16


def _parts(sources: Iterable[Any]) -> list[Any]:
    """The sources, with each dictionary and list taken apart."""
    parts: list[Any] = []
    for source in sources:
        if isinstance(source, Mapping):
            parts += [*source, *source.values()]
        else:
            parts += source if isinstance(source, list) else [source]
    return parts


def _is_editable(part: Any) -> bool:
    if isinstance(part, tuple):
        return any(map(_is_editable, part))
    if isinstance(part, Factor):
        return part.values.flags.writeable  # Only those of a deep copy are.
    return not (isinstance(part, str | Number | Iterator | None) or hasattr(part, "record_tag"))


def _content(part: Any) -> object:
    """Something that is unequal after an edit inside a part."""
    if isinstance(part, np.ndarray) and not part.dtype.hasobject:
        return part.shape, crc32(np.ascontiguousarray(part))
    if isinstance(part, tuple):
        return [_content(item) for item in part]
    if isinstance(part, Factor):
        return _content(part.values)
    try:
        return pickle.dumps(part)
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()  # It cannot be watched, so every query reads it anew.


@dataclass
class _Compiled:
    """A network, what it was built from, and its junction trees by intervention."""

    network: Network
    parts: list[Any]
    editable: list[Any]
    contents: list[object]
    trees: dict[bytes, tuple[Network, JunctionTree]] = field(default_factory=dict)

    def stands_for(self, parts: list[Any]) -> bool:
        same = len(parts) == len(self.parts) and all(map(is_, parts, self.parts))
        return same and list(map(_content, self.editable)) == self.contents


class CurrentNetwork:
    """Builds the network at the first query, and again after a table is replaced or edited."""

    max_memory: float

    _compiled: _Compiled | None = None

    def _sources(self) -> tuple[Any, ...]:
        """The options or fitted attributes that `_build` reads."""
        raise NotImplementedError

    def _build(self) -> Network:
        raise NotImplementedError

    def _adopt(self, network: Network, read_only: bool = False) -> _Compiled:
        """Take a network as built from the sources. If those are `read_only`, queries need not look inside."""
        parts = _parts(self._sources())
        editable = [] if read_only else list(filter(_is_editable, parts))
        self._compiled = _Compiled(network, parts, editable, list(map(_content, editable)))
        return self._compiled

    def _current(self) -> _Compiled:
        if self._compiled and self._compiled.stands_for(_parts(self._sources())):
            return self._compiled
        return self._adopt(self._build())

    def _needs_no_fit(self) -> bool:
        """Given tables are a whole model; this raises an InputError if they are not."""
        return self._current() is not None

    def _max_bytes(self) -> float:
        if not isinstance(self.max_memory, int | float) or not 0 < self.max_memory * 1e9 <= MAX_BYTES:
            raise InputError(
                f"max_memory is in GB, above 0 and up to {MAX_BYTES / 1e9:g}, not {self.max_memory!r}."
            )
        return self.max_memory * 1e9

    def _pose(self, evidence: Findings, soft: Findings, do: Findings) -> tuple[Question, JunctionTree]:
        compiled, key = self._current(), b""
        network = compiled.network
        if do := findings("do", do):
            if not network.field.directed:
                raise InputError(
                    "A Markov random field has no causal direction, so do means nothing. Use evidence."
                )
            key = (setting := encode(network, do)).tobytes()
        if (found := compiled.trees.get(key)) is None:
            if do:
                chosen = np.flatnonzero(setting != FREE)
                network = Network(
                    network.states, network.field.cut(chosen.tolist(), setting[chosen].tolist())
                )
            if len(compiled.trees) > _KEPT_INTERVENTIONS:
                compiled.trees.popitem()
            found = compiled.trees[key] = network, JunctionTree(network.field)
        found[1].max_bytes = self._max_bytes()
        return pose(found[0], evidence, soft), found[1]
