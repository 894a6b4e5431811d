"""Choose the order of elimination, and turn it into a binary junction tree.

Each node of the tree multiplies two tables and sums out the variables that occur nowhere else. The union of
the two scopes is a clique and the result is its separator. Only separators are ever stored, so memory is far
below that of a tree that keeps its cliques. Nothing here allocates a table: sizes are known before a query runs.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from math import inf, prod
from random import Random

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from bayeszoo.core.network.field import Field

#: Planning one variable takes about as long as this many multiplications in the kernels.
PLANNING_WORK = 20_000
_MAX_TRIALS = 24
_SEARCHED_VARIABLES = 20_000
# A variable with more neighbours than this is never a good next choice, and scoring it is quadratic.
_CROWDED = 64
_PARTNERS = 12
# Further orders cannot bring a table of this many entries down to any memory.
_HOPELESS = 10**11


@dataclass(frozen=True)
class Tree:
    """Node 0 is the constant 1, the next nodes are the tables in `factors`, and the rest are products.

    scopes, sizes: of every node. The last node is the root.
    operands: the two nodes that each product takes.
    terms: how many terms each entry of a product sums.
    work: the multiplications in one upward pass.
    """

    factors: Sequence[int]
    scopes: list[list[int]]
    sizes: list[int]
    operands: list[tuple[int, int]]
    terms: list[int]
    work: int

    @property
    def cost(self) -> int:
        """The time of one pass, in multiplications: a node's bookkeeping takes about 30."""
        return self.work + 30 * len(self.sizes)

    @property
    def bytes(self) -> int:
        """The most that a run takes: every node on the way up and on the way down, and the offsets."""
        return 16 * sum(self.sizes) + 8 * (sum(self.terms) + sum(self.sizes[: len(self.factors) + 1]))


def _order(graph: dict[int, set[int]], cards: Sequence[int], keep: Collection[int], trial: int) -> list[int]:
    """Greedily eliminate the variable whose neighbours lack the fewest edges, consuming the graph.

    Even trials from 2 on weigh each edge by its ends' numbers of states, and later trials add noise.
    """
    noise, card = Random(trial).random if trial > 2 else float, cards.__getitem__

    def score(v: int) -> tuple[float, int, int]:
        around = graph[v]
        if len(around) > _CROWDED:
            return inf, len(around), v
        if trial and trial % 2 == 0:
            fill = sum([cards[u] * (sum(map(card, around - graph[u])) - cards[u]) for u in around])
        else:
            fill = sum([len(around - graph[u]) for u in around]) - len(around)
        return fill * (1 + noise()), prod(map(card, around)), v

    scores = {v: score(v) for v in graph if v not in keep}
    heap = list(scores.values())
    heapify(heap)
    order: list[int] = []
    while scores:
        fill, size, v = entry = heappop(heap)
        if scores.get(v) is not entry:
            continue
        if (
            fill == inf or size > _HOPELESS
        ):  # No order can save this graph, so only its size remains to be told.
            return order + sorted(scores, key=scores.__getitem__)
        del scores[v]
        order.append(v)
        around = graph.pop(v)
        changed = set(around)
        for u in around:
            graph[u].discard(v)
            for w in around - graph[u] - {u} if fill else ():
                changed |= graph[u] & graph[w]
                graph[u].add(w)
                graph[w].add(u)
        for u in changed:
            if u in scores:
                scores[u] = score(u)
                heappush(heap, scores[u])
    return order


def _sweep(graph: dict[int, set[int]], keep: Collection[int]) -> list[int]:
    """Reverse Cuthill-McKee: one front that crosses the graph, which beats the greedy order on lattices."""
    variables = sorted(graph)
    number = {v: i for i, v in enumerate(variables)}
    ends = np.array([(number[v], number[u]) for v in variables for u in sorted(graph[v])], np.int32).reshape(
        -1, 2
    )
    matrix = csr_array((np.ones(len(ends)), tuple(ends.T)), (len(variables), len(variables)))
    return [variables[i] for i in reverse_cuthill_mckee(matrix, True) if variables[i] not in keep]


def _contract(
    factors: Sequence[int], leaves: list[list[int]], cards: Sequence[int], order: list[int], kept: int
) -> Tree:
    """Bucket elimination, two tables at a time. Axes follow the order, whose last `kept` variables remain."""
    rank = {v: r for r, v in enumerate(order)}
    card = [cards[v] for v in order].__getitem__
    last = len(order) - kept
    sets = [set(), *({rank[v] for v in scope} for scope in leaves)]
    sizes = [prod(map(card, scope)) for scope in sets]
    uses = [0] * last + [1] * kept
    buckets: list[list[tuple[int, int]]] = [[] for _ in range(last + 1)]
    for node, scope in enumerate(sets[1:], 1):
        buckets[min(last, min(scope, default=last))].append((sizes[node], node))
        for r in scope:
            uses[r] += 1
    operands, terms, work = [], [], 0
    for r, bucket in enumerate(buckets):
        heapify(bucket)
        while len(bucket) > (r == last):
            a, b = heappop(bucket)[1], 0
            if len(bucket) == 1 or len(bucket) > _PARTNERS:
                b = heappop(bucket)[1]
            elif bucket:
                b = min([(prod(map(card, sets[a] | sets[n])), size, n) for size, n in bucket])[2]
                bucket.remove((sizes[b], b))
                heapify(bucket)
            for shared in sets[a] & sets[b]:
                uses[shared] -= 1
            clique = sets[a] | sets[b]
            scope = {u for u in clique if uses[u] > 1}
            size, term = prod(map(card, scope)), prod(map(card, clique - scope))
            heappush(buckets[min(last, min(scope, default=last))], (size, len(sets)))
            sets.append(scope)
            sizes.append(size)
            operands.append((a, b))
            terms.append(term)
            work += size * term
    return Tree(factors, [[order[r] for r in sorted(scope)] for scope in sets], sizes, operands, terms, work)


def junction_tree(
    field: Field, factors: Sequence[int], free: Collection[int], keep: Sequence[int] = (), runs: int = 1
) -> Tree:
    """A tree that sums the product of some tables over the `free` variables, but for those in `keep`.

    Other variables are fixed when it runs. More orders are tried while that is cheaper than `runs` runs.
    """
    leaves = [[v for v in field.scopes[factor] if v in free] for factor in factors]
    best, trial = None, 0
    while True:
        graph: dict[int, set[int]] = {}
        for scope in leaves:
            for v in scope:
                graph.setdefault(v, set()).update(scope)
        for v in keep:
            graph[v].update(keep)
        for v, around in graph.items():
            around.discard(v)
        order = [*(_sweep(graph, keep) if trial == 1 else _order(graph, field.cards, keep, trial)), *keep]
        tree = _contract(factors, leaves, field.cards, order, len(keep))
        if best is None or tree.work + tree.bytes // 8 < best.work + best.bytes // 8:
            best = tree
        trial += 1
        searched = trial * len(order)
        if searched * PLANNING_WORK >= runs * best.work or trial == _MAX_TRIALS or len(order) < len(keep) + 2:
            return best
        if trial > 1 and (searched > _SEARCHED_VARIABLES or max(best.sizes) > _HOPELESS):
            return best
