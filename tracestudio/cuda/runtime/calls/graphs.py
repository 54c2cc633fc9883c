"""Graphs, captured from streams or built node by node. Their nodes run one at a time, in an order of their edges."""

import graphlib
from dataclasses import dataclass

from tracestudio.cuda.runtime import transfers
from tracestudio.cuda.runtime.calls import arrays, copies, launches, pools, streams
from tracestudio.cuda.runtime.dispatch import Int, call
from tracestudio.cuda.runtime.process import Graph, Node, Stream, Thread, Work
from tracestudio.cuda.runtime.status import Failure, Status, require

_NOT_CAPTURING, _CAPTURING, _INVALIDATED = range(3)  # cudaStreamCaptureStatus
_SIZE_OF_ALLOCATION, _ADDRESS_OF_ALLOCATION = 104, 112  # in cudaMemAllocNodeParams


@dataclass(eq=False)
class Executable:
    steps: dict[int, Work]  # by the handle of their node, in order

    def __call__(self, thread: Thread) -> None:
        for work in list(self.steps.values()):
            if not thread.process.fault:
                work(thread)


def _graph(thread: Thread, handle: int) -> Graph:
    return thread.process.find(handle, Graph, Status.INVALID_VALUE)


def _ordered(graph: Graph) -> Executable:
    try:
        order = graphlib.TopologicalSorter({handle: node.after for handle, node in graph.nodes.items()}).static_order()
        return Executable({handle: graph.nodes[handle].work for handle in order})
    except graphlib.CycleError:
        raise Failure(reason="the graph has a cycle") from None


@call("cudaStreamBeginCapture")
def begin_capture(thread: Thread, handle: int) -> None:
    stream = thread.process.find(handle, Stream)
    require(not stream.capture, Status.ILLEGAL_STATE)
    stream.capture = Graph(is_capturing=True)


@call("cudaStreamEndCapture")
def end_capture(thread: Thread, handle: int, out: int) -> None:
    if not (graph := thread.process.find(handle, Stream).capture):
        raise Failure(Status.ILLEGAL_STATE)
    graph.is_capturing = False
    for stream in thread.process.objects.values():
        if isinstance(stream, Stream) and stream.capture is graph:
            stream.capture = None
    thread.write(out, "Q", thread.process.add(graph) if graph.is_valid else 0)
    require(graph.is_valid, Status.STREAM_CAPTURE_INVALIDATED)


@call("cudaStreamIsCapturing")
def is_capturing(thread: Thread, handle: int, out: int) -> None:
    graph = thread.process.find(handle, Stream).capture
    thread.write(out, "i", _NOT_CAPTURING if not graph else _CAPTURING if graph.is_valid else _INVALIDATED)


@call("cudaStreamGetCaptureInfo", "cudaStreamGetCaptureInfo_v2", "cudaStreamGetCaptureInfo_v3")
def get_capture_info(thread: Thread, handle: int, out: int) -> None:
    if thread.process.find(handle, Stream).capture:
        raise Failure(Status.NOT_SUPPORTED, "a stream that is being captured")
    thread.write(out, "i", _NOT_CAPTURING)


@call("cudaThreadExchangeStreamCaptureMode")
def exchange_capture_mode(thread: Thread, mode: int) -> None:
    before, (thread.capture_mode,) = thread.capture_mode, thread.read(mode, "i")
    thread.write(mode, "i", before)


@call("cudaGraphCreate")
def create(thread: Thread, out: int) -> None:
    thread.write(out, "Q", thread.process.add(Graph()))


@call("cudaGraphClone")
def clone(thread: Thread, out: int, handle: int) -> None:
    graph, twin = _graph(thread, handle), Graph()
    handles = {old: thread.process.add_node(twin, node.work, []) for old, node in graph.nodes.items()}
    for old, node in graph.nodes.items():
        twin.nodes[handles[old]].after += [handles[each] for each in node.after]
    thread.write(out, "Q", thread.process.add(twin))


@call("cudaGraphDestroy")
def destroy(thread: Thread, handle: int) -> None:
    for node in thread.process.remove(handle, Graph, Status.INVALID_VALUE).nodes:
        del thread.process.objects[node]


@call("cudaGraphGetNodes")
def get_nodes(thread: Thread, handle: int, out: int, count: int) -> None:
    nodes = list(_graph(thread, handle).nodes)
    if out:
        (room,) = thread.read(count, "Q")
        nodes = nodes[:room]
        thread.write(out, f"{room}Q", *nodes, *[0] * (room - len(nodes)))
    thread.write(count, "Q", len(nodes))


def _nodes(thread: Thread, graph: Graph, address: int, count: int) -> list[int]:
    handles = list(thread.read(address, f"{count}Q")) if count else []
    require(all(handle in graph.nodes for handle in handles))
    return handles


def _add(thread: Thread, out: int, handle: int, after: int, count: int, work: Work) -> None:
    graph = _graph(thread, handle)
    thread.write(out, "Q", thread.process.add_node(graph, work, _nodes(thread, graph, after, count)))


def _kernel_work(thread: Thread, parameters: int) -> Work:
    stub, *sizes, shared_bytes, arguments, extra = thread.read(parameters, "Q7IQQ")
    if extra:
        raise Failure(Status.NOT_SUPPORTED, "arguments in `extra`")
    grid, block = (sizes[0], sizes[1], sizes[2]), (sizes[3], sizes[4], sizes[5])
    return launches.prepare(thread, stub, grid, block, arguments, shared_bytes)


@call("cudaGraphAddEmptyNode")
def add_empty(thread: Thread, out: int, graph: int, after: int, count: int) -> None:
    _add(thread, out, graph, after, count, transfers.nothing)


@call("cudaGraphAddKernelNode")
def add_kernel(thread: Thread, out: int, graph: int, after: int, count: int, parameters: int) -> None:
    _add(thread, out, graph, after, count, _kernel_work(thread, parameters))


@call("cudaGraphAddMemcpyNode")
def add_copy(thread: Thread, out: int, graph: int, after: int, count: int, parameters: int) -> None:
    _add(thread, out, graph, after, count, arrays.copy_3d(thread, parameters))


@call("cudaGraphAddMemcpyNode1D")
def add_plain_copy(
    thread: Thread, out: int, graph: int, after: int, count: int, target: int, source: int, size: int, kind: Int
) -> None:
    _add(thread, out, graph, after, count, copies.copy(thread, target, source, size, kind))


@call("cudaGraphAddMemsetNode")
def add_fill(thread: Thread, out: int, graph: int, after: int, count: int, parameters: int) -> None:
    address, pitch, value, size, width, height = thread.read(parameters, "QQ4sIQQ")
    require(size in (1, 2, 4))
    work = transfers.fill(thread, transfers.Box(address, pitch), (width * size, height, 1), value[:size])
    _add(thread, out, graph, after, count, work)


@call("cudaGraphAddHostNode")
def add_host_function(thread: Thread, out: int, graph: int, after: int, count: int, parameters: int) -> None:
    _add(thread, out, graph, after, count, streams.host_function(*thread.read(parameters, "QQ")))


@call("cudaGraphAddChildGraphNode")
def add_child(thread: Thread, out: int, graph: int, after: int, count: int, child: int) -> None:
    _add(thread, out, graph, after, count, _ordered(_graph(thread, child)))


@call("cudaGraphAddMemAllocNode")
def add_allocation(thread: Thread, out: int, graph: int, after: int, count: int, parameters: int) -> None:
    address, work = pools.allocation_in_graph(thread, *thread.read(parameters + _SIZE_OF_ALLOCATION, "Q"))
    _add(thread, out, graph, after, count, work)
    thread.write(parameters + _ADDRESS_OF_ALLOCATION, "Q", address)


@call("cudaGraphAddMemFreeNode")
def add_freeing(thread: Thread, out: int, graph: int, after: int, count: int, address: int) -> None:
    _add(thread, out, graph, after, count, pools.freeing_in_graph(thread, address))


@call("cudaGraphAddDependencies")
def add_edges(thread: Thread, handle: int, sources: int, targets: int, count: int, count_since_13: int) -> None:
    graph, count = _graph(thread, handle), count_since_13 if thread.process.version >= 13 else count
    for source, target in zip(
        _nodes(thread, graph, sources, count), _nodes(thread, graph, targets, count), strict=True
    ):
        graph.nodes[target].after.append(source)


@call("cudaGraphKernelNodeSetParams")
def set_kernel(thread: Thread, node: int, parameters: int) -> None:
    thread.process.find(node, Node, Status.INVALID_VALUE).work = _kernel_work(thread, parameters)


@call("cudaGraphInstantiate", "cudaGraphInstantiateWithFlags")
def instantiate(thread: Thread, out: int, handle: int) -> None:
    thread.write(out, "Q", thread.process.add(_ordered(_graph(thread, handle))))


@call("cudaGraphExecKernelNodeSetParams")
def set_kernel_of_executable(thread: Thread, handle: int, node: int, parameters: int) -> None:
    steps = thread.process.find(handle, Executable, Status.INVALID_VALUE).steps
    require(node in steps)
    steps[node] = _kernel_work(thread, parameters)


@call("cudaGraphExecUpdate")
def update(thread: Thread, handle: int, graph: int, out: int, result_out_in_11: int) -> None:
    executable = thread.process.find(handle, Executable, Status.INVALID_VALUE)
    steps = _ordered(_graph(thread, graph)).steps
    topology_changed = 2 * (len(steps) != len(executable.steps))
    if thread.process.version >= 12:
        thread.write(out, "iQQ", topology_changed, 0, 0)
    else:
        thread.write(result_out_in_11, "i", topology_changed)
    require(not topology_changed, Status.GRAPH_EXEC_UPDATE_FAILURE)
    executable.steps = dict(zip(executable.steps, steps.values(), strict=True))


@call("cudaGraphLaunch")
def launch(thread: Thread, handle: int, stream: int) -> None:
    thread.submit(stream, thread.process.find(handle, Executable, Status.INVALID_VALUE))


@call("cudaGraphUpload")
def upload(thread: Thread, handle: int) -> None:
    thread.process.find(handle, Executable, Status.INVALID_VALUE)


@call("cudaGraphExecDestroy")
def destroy_executable(thread: Thread, handle: int) -> None:
    thread.process.remove(handle, Executable, Status.INVALID_VALUE)
