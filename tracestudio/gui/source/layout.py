"""Lay a control-flow graph out in layers, so that control runs downwards and only loops lead back up."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tracestudio.ptx.flow import postorder

_GAP = 18


@dataclass
class Layout:
    places: dict[int, tuple[float, int]]  # each node's centre and layer
    routes: dict[tuple[int, int], list[tuple[float, int]]]  # where an edge crosses the layers between its ends


def lay_out(successors: Mapping[int, Sequence[int]], start: int, width: float) -> Layout:
    """Only nodes that `start` reaches are placed. An edge that leads back also crosses the layers of its own ends."""
    order = postorder([successors.get(node, ()) for node in range(max(successors) + 1)], start)[::-1]
    rank = {node: index for index, node in enumerate(order)}
    layer = dict.fromkeys(order, 0)
    for node in order:
        for target in successors[node]:
            if rank[target] > rank[node]:
                layer[target] = max(layer[target], layer[node] + 1)

    # An item is a node, or an edge's crossing of one layer.
    layers: list[list[object]] = [[] for _ in range(max(layer.values()) + 1)]
    above: dict[object, list[object]] = {node: [] for node in order}
    crossings: dict[tuple[int, int], list[tuple[int, int, int]]] = {}
    for node in sorted(order):
        layers[layer[node]].append(node)
    for node in order:
        for target in dict.fromkeys(successors[node]):
            forward = layer[target] > layer[node]
            crossed = range(layer[node] + 1, layer[target]) if forward else range(layer[target], layer[node] + 1)
            crossings[node, target] = steps = [(node, target, index) for index in crossed]
            for step in steps:
                layers[step[2]].append(step)
                above[step] = []
            for upper, lower in itertools.pairwise([node, *steps, target] if forward else steps):
                above[lower].append(upper)

    x: dict[object, float] = {}
    for items in layers:
        wanted: dict[object, float] = {}
        for item in items:
            beside = wanted.get(item[1], 0) + 1 if isinstance(item, tuple) else 0
            wanted[item] = statistics.median(x[each] for each in above[item]) if above[item] else beside
        items.sort(key=wanted.__getitem__)
        x.update(_spread(items, wanted, width))
    return Layout(
        {node: (x[node], layer[node]) for node in order},
        {edge: [(x[step], step[2]) for step in steps] for edge, steps in crossings.items()},
    )


def edge_counts(counts: Mapping[int, int], successors: Mapping[int, Sequence[int]]) -> dict[tuple[int, int], int]:
    """At most how many warps took each edge, from how often each node ran."""
    edges = {(source, target) for source in counts for target in successors[source]}
    certain = dict.fromkeys(counts, 0)  # arrivals from nodes that lead nowhere else
    for source, target in edges:
        certain[target] += counts[source] * (len(set(successors[source])) == 1)
    return {
        (source, target): min(
            counts[source], max(counts[target] - certain[target] * (len(set(successors[source])) > 1), 0)
        )
        for source, target in edges
    }


def _spread(items: list[object], wanted: dict[object, float], width: float) -> dict[object, float]:
    """As near to their wanted places as they can be without touching: neighbours that collide move as one group."""
    sizes = [_GAP + (0 if isinstance(item, tuple) else width) for item in items]
    packed = [end - size / 2 for end, size in zip(itertools.accumulate(sizes), sizes, strict=True)]
    groups: list[list[float]] = []  # the shifts from `packed` that each group's members want
    for item, place in zip(items, packed, strict=True):
        groups.append([wanted[item] - place])
        while len(groups) > 1 and statistics.fmean(groups[-2]) > statistics.fmean(groups[-1]):
            groups[-2:] = [groups[-2] + groups[-1]]
    shifts = [shift for group in groups for shift in [statistics.fmean(group)] * len(group)]
    return {item: place + shift for item, place, shift in zip(items, packed, shifts, strict=True)}
