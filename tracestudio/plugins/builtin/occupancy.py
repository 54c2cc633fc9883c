"""Occupancy by itself, without the rest of the timing model."""

from tracestudio.plugins import Generator, Result, hookimpl
from tracestudio.plugins.models.occupancy import OccupancyOptions, occupancy


class Occupancy(Generator):
    """The warps that an SM holds at a time, and the resource that limits them."""

    name = "occupancy"
    title = "Occupancy"
    repeatable = True
    Options = OccupancyOptions

    def end_launch(self) -> Result:
        return occupancy(self.launch, self.options.registers)


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Occupancy]
