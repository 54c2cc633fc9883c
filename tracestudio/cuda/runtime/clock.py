"""How far each piece of work moves the clock that events read. These are estimates, and the same in every run."""

from tracestudio.trace.device import Device
from tracestudio.trace.launch import Launch

EVENT_SECONDS = 1e-6
_START_SECONDS = 2e-6
_HOST_BYTES_A_SECOND = 25e9


def launch_seconds(launch: Launch) -> float:
    """The timing generator's cycles if it is on, else a warp instruction a cycle on each scheduler in use."""
    device, timing = launch.device, launch.results.get("timing")
    if timing and "cycles" in timing.metrics:
        return timing.metrics["cycles"].value / (device.clock_mhz * 1e6)
    schedulers = min(launch.warps, device.sm_count * device.schedulers_per_sm)
    return _START_SECONDS + launch.warp_instructions / schedulers / (device.clock_mhz * 1e6)


def copy_seconds(device: Device, size: int, *, on_device: bool) -> float:
    one_way = device.memory_clock_mhz * 1e6 * device.memory_bus_bits / 8  # half the peak, as bytes go out and in
    return _START_SECONDS + size / (one_way if on_device else _HOST_BYTES_A_SECOND)
