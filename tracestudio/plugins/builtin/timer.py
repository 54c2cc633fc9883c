"""How long launches take on this computer."""

import time

from tracestudio.plugins import Generator, Metric, Result, Table, hookimpl
from tracestudio.plugins.models.tables import ratio


class Timer(Generator):
    """This computer's seconds for each launch, generators included. On a stored trace it times the analysis."""

    name = "timer"
    title = "Host time"

    def begin_trace(self) -> None:
        self.kernels: dict[str, tuple[int, int, float]] = {}

    def begin_launch(self) -> None:
        self.began = time.perf_counter()

    def end_launch(self) -> Result:
        seconds, executed = time.perf_counter() - self.began, self.launch.warp_instructions
        launches, instructions, total = self.kernels.get(self.launch.kernel, (0, 0, 0.0))
        self.kernels[self.launch.kernel] = launches + 1, instructions + executed, total + seconds
        return Result(
            metrics={
                "host_seconds": Metric(seconds, "Time on this computer", "s"),
                "host_rate": Metric(ratio(executed, seconds), "Speed on this computer", "warp instructions/s"),
            }
        )

    def end_trace(self) -> Result:
        headings = "launches", "warp instructions", "seconds"
        columns = {name: [sums[place] for sums in self.kernels.values()] for place, name in enumerate(headings)}
        return Result(tables=[Table("Host time by kernel", {"kernel": list(self.kernels)} | columns)])


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Timer]
