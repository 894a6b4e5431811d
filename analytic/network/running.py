"""Run a junction tree: within a limit on memory, on many rows in one call, and so that Ctrl-C stops it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from bayeszoo.core.errors import InputError
from bayeszoo.core.network.field import Field
from bayeszoo.core.network.kernels import PLAIN, add_counts, downward, read_marginals, trace_back, upward
from bayeszoo.core.network.plan import AT, SIZE, Plan, lay_out
from bayeszoo.core.network.tree import Tree
from bayeszoo.core.records import Array
from bayeszoo.core.threads import awaited

#: What `answer` writes.
ROOT, MARGINALS, COUNTS = 0, 1, 2
# A pass of fewer multiplications is over within a second, even in logarithms.
_BRIEF = 20_000_000


@njit(cache=True, nogil=True)
def trace_rows(plan: Plan, mode: int, space: Array, notes: Array, uniforms: Array, states: Array) -> None:
    """After one upward pass, write a joint state into each row of `states`, from that row of `uniforms`."""
    cells = np.empty(len(plan.nodes), np.uint32)
    for r in range(len(states)):
        trace_back(plan, np.int64(0), mode, space, notes, uniforms[r], cells, states[r])


@njit(cache=True, nogil=True, error_model="numpy")
def _answer(
    plan: Plan, task: int, values: Array, rows: Array, soft: Array, weight: Array, out: Array, logs: Array
) -> None:
    space, notes = np.empty(plan.space), np.empty((len(plan.nodes), 3))
    beliefs = np.empty(0 if task == ROOT else plan.space)
    at, size = np.int64(plan.nodes[-1, AT]), np.int64(plan.nodes[-1, SIZE])
    for r in range(len(rows)):
        tables = values[r if len(values) > 1 else 0]
        mode, scale = upward(plan, np.int64(0), np.int64(PLAIN), tables, rows[r], soft, space, notes)
        top, total = -np.inf, 0.0
        for i in range(at, at + size):
            top = max(top, space[i])
        logs[r] = np.log(top) if mode == PLAIN else top
        if logs[r] == -np.inf:
            continue
        if task == ROOT:
            for i in range(size):
                out[r, i] = space[at + i] / top if mode == PLAIN else np.exp(space[at + i] - top)
                total += out[r, i]
            for i in range(size):
                out[r, i] /= total
            logs[r] += scale + np.log(total)
            continue
        logs[r] += scale
        downward(plan, mode, space, notes, beliefs)
        if task == MARGINALS:
            read_marginals(plan, beliefs, out[r])
        else:
            add_counts(plan, rows[r], weight[r], beliefs, out[0])


def answer(
    plan: Plan, task: int, values: Array, rows: Array, soft: Array, weight: Array, out: Array
) -> Array:
    """ln of the total for each row of evidence. `values` has one row of tables for all, or one for each.

    `out` receives a row of the root's posterior or of all marginals for each, or one row of weighted counts.
    """
    # A kernel that returned the array would turn Ctrl-C into a SystemError; see `core.interrupts`.
    _answer(plan, task, values, rows, soft, weight, out, logs := np.empty(len(rows)))
    return logs


class TooLarge(InputError):
    """An exact query would need more memory than it may take."""


class Compiled:
    """A tree, laid out when it first runs."""

    def __init__(self, field: Field, tree: Tree) -> None:
        self.field, self.tree, self.bytes = field, tree, tree.bytes
        self.work = tree.cost
        self._plan: Plan | None = None

    def halt(self) -> None:
        """Make the passes that are running give up. The next run lays the tree out anew."""
        if self._plan is not None:
            self._plan.halt[0] = True
        self._plan = None

    def plan(self, max_bytes: float) -> Plan:
        """The layout, or TooLarge before anything is allocated."""
        if self.bytes > max_bytes:
            size = f"{self.bytes / 1e9:,.3g}" if self.bytes < 1e300 else f"1e+{len(str(self.bytes)) - 10}"
            raise TooLarge(
                f"This exact query needs {size} GB: its largest table spans "
                f"{max(map(len, self.tree.scopes))} variables. The limit is max_memory={max_bytes / 1e9:g} GB. "
                "Sample instead with method='gibbs', ask about fewer variables, or raise max_memory."
            )
        if self._plan is None:
            self._plan = lay_out(self.field, [self.tree])
        return self._plan


def interruptibly[T](trees: Sequence[Compiled], work: Callable[[], T]) -> T:
    """Python hears Ctrl-C only between kernels, so long passes run on another thread while this one listens."""
    if all(tree.work < _BRIEF for tree in trees):
        return work()
    with ThreadPoolExecutor(1) as pool:
        try:
            return awaited(pool.submit(work))
        except KeyboardInterrupt:
            for tree in trees:
                tree.halt()
            raise
