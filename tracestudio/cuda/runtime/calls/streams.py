"""Streams, events and host callbacks."""

from dataclasses import dataclass

from tracestudio.cuda.runtime import clock
from tracestudio.cuda.runtime.dispatch import Int, call
from tracestudio.cuda.runtime.process import Graph, Stream, Thread, Work
from tracestudio.cuda.runtime.status import Failure, Status, require

_LOWEST_PRIORITY, _HIGHEST_PRIORITY = 0, -5
_DISABLE_TIMING, _ALL_EVENT_FLAGS = 2, 7


@dataclass(eq=False)
class Event:
    flags: int
    seconds: float | None = None
    capture: Graph | None = None  # of the stream in which it was last recorded


@call("cudaStreamCreate")
def create(thread: Thread, out: int) -> None:
    create_with_priority(thread, out, 0, 0)


@call("cudaStreamCreateWithFlags")
def create_with_flags(thread: Thread, out: int, flags: Int) -> None:
    create_with_priority(thread, out, flags, 0)


@call("cudaStreamCreateWithPriority")
def create_with_priority(thread: Thread, out: int, flags: Int, priority: Int) -> None:
    require(flags in (0, 1))
    process = thread.process
    process.stream_count += 1
    stream = Stream(process.stream_count, flags, min(max(priority, _HIGHEST_PRIORITY), _LOWEST_PRIORITY))
    thread.write(out, "Q", process.add(stream))


@call("cudaStreamDestroy")
def destroy(thread: Thread, handle: int) -> None:
    thread.process.remove(handle, Stream)


@call("cudaStreamSynchronize", "cudaStreamQuery")
def synchronize(thread: Thread, handle: int) -> None:
    if graph := thread.process.find(handle, Stream).capture:
        graph.is_valid = False
        raise Failure(Status.STREAM_CAPTURE_UNSUPPORTED)
    thread.synchronize()


@call("cudaDeviceGetStreamPriorityRange")
def get_priority_range(thread: Thread, lowest_out: int, highest_out: int) -> None:
    for out, priority in (lowest_out, _LOWEST_PRIORITY), (highest_out, _HIGHEST_PRIORITY):
        if out:
            thread.write(out, "i", priority)


@call("cudaStreamGetPriority")
def get_priority(thread: Thread, handle: int, out: int) -> None:
    thread.write(out, "i", thread.process.find(handle, Stream).priority)


@call("cudaStreamGetFlags")
def get_flags(thread: Thread, handle: int, out: int) -> None:
    thread.write(out, "I", thread.process.find(handle, Stream).flags)


@call("cudaStreamGetId")
def get_id(thread: Thread, handle: int, out: int) -> None:
    thread.write(out, "Q", thread.process.find(handle, Stream).number)


@call("cudaStreamGetDevice")
def get_device(thread: Thread, handle: int, out: int) -> None:
    thread.process.find(handle, Stream)
    thread.write(out, "i", 0)


def _attribute_layout(thread: Thread) -> str:
    return "64s" if thread.process.version >= 12 else "32s"


@call("cudaStreamSetAttribute")
def set_attribute(thread: Thread, handle: int, attribute: Int, value: int) -> None:
    """A stream's attributes concern only speed."""
    thread.process.find(handle, Stream).attributes[attribute] = thread.read(value, _attribute_layout(thread))[0]


@call("cudaStreamGetAttribute")
def get_attribute(thread: Thread, handle: int, attribute: Int, out: int) -> None:
    thread.write(out, _attribute_layout(thread), thread.process.find(handle, Stream).attributes.get(attribute, b""))


@call("cudaStreamCopyAttributes")
def copy_attributes(thread: Thread, target: int, source: int) -> None:
    thread.process.find(target, Stream).attributes = dict(thread.process.find(source, Stream).attributes)


def host_function(function: int, *arguments: int) -> Work:
    require(function)
    return lambda thread: thread.call_back(function, *arguments)


@call("cudaLaunchHostFunc", "cudaLaunchHostFunc_v2")
def launch_host_function(thread: Thread, handle: int, function: int, data: int) -> None:
    thread.submit(handle, host_function(function, data))


@call("cudaStreamAddCallback")
def add_callback(thread: Thread, handle: int, function: int, data: int, flags: Int) -> None:
    require(not flags)
    require(not thread.process.find(handle, Stream).capture, Status.STREAM_CAPTURE_UNSUPPORTED)
    fault = thread.process.fault
    host_function(function, handle, fault[0] if fault else Status.SUCCESS, data)(thread)


@call("cudaEventCreate")
def create_event(thread: Thread, out: int) -> None:
    create_event_with_flags(thread, out, 0)


@call("cudaEventCreateWithFlags")
def create_event_with_flags(thread: Thread, out: int, flags: Int) -> None:
    require(0 <= flags <= _ALL_EVENT_FLAGS)
    thread.write(out, "Q", thread.process.add(Event(flags)))


@call("cudaEventDestroy")
def destroy_event(thread: Thread, handle: int) -> None:
    thread.process.remove(handle, Event)


@call("cudaEventRecord", "cudaEventRecordWithFlags")
def record(thread: Thread, handle: int, stream: int) -> None:
    event = thread.process.find(handle, Event)
    event.capture = thread.process.find(stream, Stream).capture

    def work(thread: Thread) -> None:
        event.seconds = thread.process.seconds = thread.process.seconds + clock.EVENT_SECONDS

    if not event.capture:  # else it only joins streams
        thread.submit(stream, work)


@call("cudaStreamWaitEvent")
def wait_for_event(thread: Thread, handle: int, event: int) -> None:
    stream, graph = thread.process.find(handle, Stream), thread.process.find(event, Event).capture
    if graph and graph.is_capturing:
        stream.capture = graph


@call("cudaEventSynchronize", "cudaEventQuery")
def synchronize_event(thread: Thread, handle: int) -> None:
    thread.process.find(handle, Event)
    thread.synchronize()


@call("cudaEventElapsedTime", "cudaEventElapsedTime_v2")
def elapsed(thread: Thread, out: int, start_handle: int, end_handle: int) -> None:
    start, end = thread.process.find(start_handle, Event), thread.process.find(end_handle, Event)
    if start.seconds is None or end.seconds is None or (start.flags | end.flags) & _DISABLE_TIMING:
        raise Failure(Status.INVALID_RESOURCE_HANDLE)
    thread.write(out, "f", 1000 * (end.seconds - start.seconds))
