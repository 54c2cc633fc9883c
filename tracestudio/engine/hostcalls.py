"""The functions that the driver provides to kernels, run in Python for one lane at a time."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field

from tracestudio.engine.memory import align
from tracestudio.engine.printf import format_text
from tracestudio.engine.threads import WarpView
from tracestudio.ptx import flow
from tracestudio.trace.columns import LOCAL_WINDOW, PARAM_WINDOW
from tracestudio.trace.findings import Finding
from tracestudio.trace.launch import Printed

_MAX_STRING_BYTES = 1 << 20
_MAX_PRINTF_ARGUMENT_BYTES = 32 * 8  # device printf takes up to 32 arguments
_TRACE_PACKET = struct.Struct("<8x3Q8s")
_TRACE_KINDS = (
    *(("int", "<q"), ("unsigned int", "<Q"), ("long", "<q"), ("unsigned long", "<Q")),
    *(("float", "<d"), ("double", "<d")),
)


class HostFault(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


@dataclass
class Caller:
    warp: WarpView
    lane: int
    pc: int
    position: int
    _strings: dict[int, str] = field(default_factory=dict)  # those that all lanes see alike

    def fault(self, kind: str, message: str, space: str | None = None) -> HostFault:
        return HostFault(self.warp.execution.launch.finding(kind, message, self.pc, self.warp.number, self.lane, space))

    def string(self, address: int) -> str:
        """One character for each byte, as C counts widths."""
        if address in self._strings:
            return self._strings[address]
        data = self.warp.generic(self.lane, address)
        for limit in (256, _MAX_STRING_BYTES):
            text, ended, _ = data[:limit].tobytes().partition(b"\0")
            if ended:
                if not LOCAL_WINDOW <= address < PARAM_WINDOW:
                    self._strings[address] = text.decode("latin-1")
                return text.decode("latin-1")
        raise self.fault("out-of-bounds", f"there is no terminated string at {address:#x}", "global")


def _readable(text: str) -> str:
    return text if text.isascii() else text.encode("latin-1").decode(errors="replace")


def _store_traced_value(caller: Caller, data: bytes) -> None:
    """gpu_trace.h passes each value to printf with a null format, which a GPU ignores."""
    if len(data) >= _TRACE_PACKET.size and data.startswith(b"GPUTRACE"):
        tag, message, kind, bits = _TRACE_PACKET.unpack_from(data)
        if kind < len(_TRACE_KINDS):
            (type, code), warp = _TRACE_KINDS[kind], caller.warp
            texts = _readable(caller.string(tag)), _readable(caller.string(message))
            place = warp.number, caller.lane, caller.pc, caller.position
            warp.execution.launch.printed.append(Printed("", *place, *texts, type, struct.unpack(code, bits)[0]))


def _vprintf(caller: Caller, template: int, arguments: int) -> int:
    warp, execution = caller.warp, caller.warp.execution
    data = warp.generic(caller.lane, arguments)[:_MAX_PRINTF_ARGUMENT_BYTES].tobytes() if arguments else b""
    if not template:
        _store_traced_value(caller, data)
        return -1
    text, count = format_text(
        caller.string(template), data, caller.string, execution.kernel.image.module.address_bits // 8
    )
    execution.launch.printed.append(Printed(_readable(text), warp.number, caller.lane, caller.pc, caller.position))
    return count


def _assert_fail(caller: Caller, condition: int, file: int, line: int, function: int, _char_size: int) -> int:
    raise caller.fault(
        "assert", _readable(f"assertion `{caller.string(condition)}` failed in {caller.string(function)}")
    )


def _malloc(caller: Caller, size: int) -> int:
    execution = caller.warp.execution
    image = execution.kernel.image
    if image.heap_bytes + align(size, 16) > execution.launch.device.heap_bytes:
        return 0
    allocation = image.memory.allocate(size, "device malloc")
    image.heap[allocation.address] = allocation
    image.heap_bytes += align(size, 16)
    return allocation.address


def _free(caller: Caller, address: int) -> int:
    image = caller.warp.execution.kernel.image
    if address:
        if address not in image.heap:
            raise caller.fault(
                "invalid-free", f"free of {address:#x}, which malloc did not return or is already freed", "global"
            )
        allocation = image.heap.pop(address)
        image.heap_bytes -= align(allocation.size, 16)
        image.memory.free(allocation)
    return 0


HOST_FUNCTIONS: dict[str, Callable[..., int]] = {
    "vprintf": _vprintf,
    "__assertfail": _assert_fail,
    "malloc": _malloc,
    "free": _free,
}


def serve(warp: WarpView, pc: int, mask: int) -> None:
    """Run the call at `pc` for the lanes of `mask`. Raise `HostFault` if it ends the kernel."""
    program = warp.execution.kernel.program
    step = program.steps[pc]
    name = program.links.units[step.callee].function.name
    function = HOST_FUNCTIONS[name]
    lanes = flow.members(mask)
    caller = Caller(warp, lanes[0], pc, warp.execution.position)
    if len(step.arguments) != function.__code__.co_argcount - 1:
        raise caller.fault("bad-call", f"{name} is declared with the wrong number of parameters")
    arguments, results = list(zip(*map(warp.read_operand, step.arguments), strict=True)), []
    for caller.lane in lanes:
        results.append(function(caller, *arguments[caller.lane]))
    for place in step.results:
        warp.write_operand(place, lanes, results)
