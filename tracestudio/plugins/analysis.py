"""Feed launches to a set of generators, and store their results."""

import dataclasses
import hashlib
import traceback
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tracestudio import options
from tracestudio.errors import Error
from tracestudio.plugins import registry
from tracestudio.plugins.base import Generator
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import Extra
from tracestudio.trace.launch import Launch
from tracestudio.trace.results import Result, check_result

# Generators by name, or a mapping from their names to their options.
Choice = Iterable[str] | Mapping[str, Mapping[str, Any]]
_WAITING_CHUNKS = 4
_MOST_REMEMBERED = 256  # launches


def _with_what_they_use(choice: Choice) -> dict[type[Generator], Mapping[str, Any]]:
    """The chosen generators and their options, each after those that it uses."""
    if not isinstance(choice, Mapping):
        choice = {name: {} for name in ([choice] if isinstance(choice, str) else choice)}
    chosen = {registry.choose(registry.generators(), name, "generator"): values for name, values in choice.items()}
    ordered: dict[type[Generator], Mapping[str, Any]] = {}

    def add(kind: type[Generator], users: tuple[type[Generator], ...]) -> None:
        if kind in users:
            raise Error(f"the generators {', '.join(user.name for user in users)} use each other in a circle")
        for name in kind.uses:
            add(registry.choose(registry.generators(), name, "generator"), (*users, kind))
        ordered.setdefault(kind, chosen.get(kind) or {})

    for kind in chosen:
        add(kind, ())
    return ordered


def _explain(name: str, error: BaseException) -> str:
    if isinstance(error, Error):
        return f"the generator {name} failed: {error}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"the generator {name} failed: {type(error).__name__}: {error} ({Path(frame.filename).name}:{frame.lineno})"


def _fingerprint(launch: Launch, chunk: Chunk) -> Hashable:
    """All that a repeatable generator's result may depend on, for a launch of one chunk."""
    events = [hashlib.sha1(each.tobytes()).digest() for each in (chunk.runs, chunk.accesses, chunk.offsets)]
    shape = launch.grid, launch.block, launch.cluster, launch.shared_bytes
    return launch.code, launch.device, launch.complete, launch.warp_instructions, shape, *launch.regions, *events


class Analysis:
    """One pass over a trace: `begin_launch`, `consume` and `end_launch` for each launch, then `end_trace`.

    A generator that raises is switched off, and from then on its results hold only the error.
    """

    def __init__(self, choice: Choice) -> None:
        self.generators: list[Generator] = []
        self.needs = Extra.NONE
        self._settings: dict[str, dict[str, Any]] = {}
        self._errors: dict[str, str] = {}
        self._chunks_seen = 0
        self._worker: ThreadPoolExecutor | None = None
        self._waiting: deque[Future[None]] = deque()
        for kind, values in _with_what_they_use(choice).items():
            settings: Any = options.build(kind.Options, values, kind.name)
            self._settings[kind.name] = dataclasses.asdict(settings)
            try:
                self.generators.append(kind(settings))
                self.needs |= kind.needs
            except (Exception, SystemExit) as error:
                self._errors[kind.name] = _explain(kind.name, error)
        # Programs launch short kernels thousands of times, mostly with the same events. Such results are reused.
        self._repeatable: list[Generator] = []
        self._remembered: dict[Hashable, dict[str, Result]] = {}
        self._held: Chunk | None = None  # the launch's first, which the repeatable generators have not seen yet
        for generator in self.generators:
            self._call(generator, "begin_trace")
            if generator.repeatable and not generator.needs and {*generator.uses} <= {g.name for g in self._repeatable}:
                self._repeatable.append(generator)
        self._others = [generator for generator in self.generators if generator not in self._repeatable]

    def begin_launch(self, launch: Launch) -> None:
        self._chunks_seen = 0
        for generator in self.generators:
            generator.launch = launch
        for generator in self._others:
            self._call(generator, "begin_launch")

    def consume(self, chunk: Chunk) -> None:
        """A launch's first chunk is consumed without a thread, so that only long launches pay for one."""
        self._chunks_seen += 1
        if self._chunks_seen == 1 or not self.generators:
            self._held = chunk
            self._feed(self._others, chunk)
            return
        if self._chunks_seen == 2:
            self._catch_up()
        self._worker = self._worker or ThreadPoolExecutor(1, "generators")
        self._waiting.append(self._worker.submit(self._feed, self.generators, chunk))
        if len(self._waiting) > _WAITING_CHUNKS:
            self._waiting.popleft().result()

    def end_launch(self, launch: Launch) -> None:
        if self._worker:
            self._worker.shutdown()
            self._worker = None
            self._waiting.clear()
        key = _fingerprint(launch, self._held) if self._repeatable and self._chunks_seen == 1 and self._held else None
        known = self._remembered.get(key, {})
        if self._chunks_seen < 2 and not known:
            self._catch_up()
        self._held = None
        for generator in self.generators:
            if failed := [name for name in generator.uses if name in self._errors]:
                self._errors.setdefault(
                    generator.name, f"the generator {generator.name} needs {failed[0]}, which failed"
                )
            if result := known.get(generator.name) or self._result(generator, "end_launch"):
                launch.results[generator.name] = result
        for name, error in self._errors.items():
            launch.results[name] = Result(options=self._settings[name], error=error)
        if key and not known:
            if len(self._remembered) == _MOST_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = {each.name: launch.results[each.name] for each in self._repeatable}

    def end_trace(self) -> dict[str, Result]:
        results = {}
        for generator in self.generators:
            if (name := generator.name) not in self._errors:
                if result := self._result(generator, "end_trace"):
                    results[name] = result
                elif name in self._errors:
                    results[name] = Result(options=self._settings[name], error=self._errors[name])
        return results

    def _catch_up(self) -> None:
        for generator in self._repeatable:
            self._call(generator, "begin_launch")
        if self._chunks_seen and self._held:
            self._feed(self._repeatable, self._held)

    def _feed(self, generators: list[Generator], chunk: Chunk) -> None:
        for generator in generators:
            self._call(generator, "consume", chunk)

    def _call(self, generator: Generator, method: str, *arguments: Any) -> Any:
        if generator.name not in self._errors:
            try:
                return getattr(generator, method)(*arguments)
            except (Exception, SystemExit) as error:
                self._errors[generator.name] = _explain(generator.name, error)
        return None

    def _result(self, generator: Generator, method: str) -> Result | None:
        result = self._call(generator, method)
        if generator.name in self._errors or (result is None and method == "end_trace"):
            return None
        try:
            check_result(result, len(generator.launch.code.instructions) if method == "end_launch" else None)
        except Exception as error:
            self._errors[generator.name] = _explain(generator.name, error)
            return None
        result.options = self._settings[generator.name]
        return result
