"""Analyses of a control-flow graph, given as each node's successors."""

from collections.abc import Iterable, Sequence

Graph = Sequence[Sequence[int]]


def reverse(successors: Graph) -> list[list[int]]:
    predecessors: list[list[int]] = [[] for _ in successors]
    for node, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(node)
    return predecessors


def reachable(successors: Graph, starts: Iterable[int], stop: int = -1) -> set[int]:
    """The nodes that `starts` lead to, themselves included, without entering `stop`."""
    seen = {start for start in starts if start != stop}
    pending = list(seen)
    while pending:
        for target in successors[pending.pop()]:
            if target not in seen and target != stop:
                seen.add(target)
                pending.append(target)
    return seen


def postorder(successors: Graph, start: int) -> list[int]:
    order, seen, stack = [], {start}, [(start, iter(successors[start]))]
    while stack:
        node, targets = stack[-1]
        target = next((target for target in targets if target not in seen), None)
        if target is None:
            order.append(node)
            stack.pop()
        else:
            seen.add(target)
            stack.append((target, iter(successors[target])))
    return order


def immediate_post_dominators(successors: Graph, end: int) -> dict[int, int]:
    """Cooper, Harvey and Kennedy's iteration on the reversed graph. Nodes that never reach `end` are left out."""
    order = postorder(reverse(successors), end)
    rank = {node: index for index, node in enumerate(order)}
    dominator = {end: end}
    changed = True
    while changed:
        changed = False
        for node in reversed(order[:-1]):
            common, *others = (target for target in successors[node] if target in dominator)
            for other in others:
                while other != common:
                    if rank[other] < rank[common]:
                        other = dominator[other]
                    else:
                        common = dominator[common]
            changed |= dominator.get(node) != common
            dominator[node] = common
    return dominator


def live_on_entry(successors: Graph, used: Sequence[int], overwritten: Sequence[int]) -> list[int]:
    """Backward liveness. Sets of registers are the bits of an integer."""
    live = list(used)
    changed = True
    while changed:
        changed = False
        for node in reversed(range(len(successors))):
            after = 0
            for target in successors[node]:
                after |= live[target]
            before = used[node] | after & ~overwritten[node]
            changed |= before != live[node]
            live[node] = before
    return live


def members(bits: int) -> list[int]:
    """The positions of an integer's set bits."""
    positions = []
    while bits:
        lowest = bits & -bits
        positions.append(lowest.bit_length() - 1)
        bits ^= lowest
    return positions
