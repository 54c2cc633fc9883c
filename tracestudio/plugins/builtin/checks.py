"""The generator that finds races, misused barriers and uninitialised reads."""

from dataclasses import dataclass

from tracestudio.errors import Error
from tracestudio.plugins import Chunk, Extra, Generator, Result, hookimpl, option


class Checks(Generator):
    """Races in shared and global memory, divergent barriers, wrong warp masks and uninitialised reads."""

    name = "checks"
    title = "Correctness checks"
    needs = Extra.STORED_VALUES

    @dataclass(frozen=True)
    class Options:
        memory_mb: int = option(
            8192,
            "Most shadow memory",
            unit="MB",
            minimum=16,
            help="It takes up to 8 times the memory that a kernel touches; 32 times with byte stores",
        )

    def begin_launch(self) -> None:
        from tracestudio.plugins.checking.checker import Checker

        if not self.launch.code.ptx:
            raise Error("an imported trace does not tell which accesses are atomic or fenced")
        self.checker = Checker(self.launch, self.options.memory_mb << 20)

    def consume(self, chunk: Chunk) -> None:
        self.checker.consume(chunk)

    def end_launch(self) -> Result:
        from tracestudio.plugins.checking.wording import findings

        found = findings(self.checker)
        del self.checker
        return Result(findings=found)


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Checks]
