"""Feed launches to a set of generators, and store their results."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from tracestudio import options
from tracestudio.plugins import registry
from tracestudio.plugins.base import Generator
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import Extra
from tracestudio.trace.launch import Launch
from tracestudio.trace.results import Result

# Generators by name, or a mapping from their names to their options.
Choice = Iterable[str] | Mapping[str, Mapping[str, Any]]


class Analysis:
    """One pass over a trace: `begin_launch`, `consume` and `end_launch` for each launch, then `end_trace`."""

    def __init__(self, choice: Choice) -> None:
        chosen = (
            choice
            if isinstance(choice, Mapping)
            else {name: {} for name in ([choice] if isinstance(choice, str) else choice)}
        )
        self.generators: list[Generator] = []
        self.needs = Extra.NONE
        for name, values in chosen.items():
            kind = registry.choose(registry.generators(), name, "generator")
            self.generators.append(kind(options.build(kind.Options, values, kind.name)))
            self.generators[-1].begin_trace()
            self.needs |= kind.needs

    def begin_launch(self, launch: Launch) -> None:
        for generator in self.generators:
            generator.launch = launch
            generator.begin_launch()

    def consume(self, chunk: Chunk) -> None:
        for generator in self.generators:
            generator.consume(chunk)

    def end_launch(self, launch: Launch) -> None:
        for generator in self.generators:
            launch.results[generator.name] = result = generator.end_launch()
            result.options = dataclasses.asdict(generator.options)

    def end_trace(self) -> dict[str, Result]:
        return {generator.name: result for generator in self.generators if (result := generator.end_trace())}
