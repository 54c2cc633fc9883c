"""Carry a prepared launch through to its end."""

from __future__ import annotations

from tracestudio.engine.execution import Execution
from tracestudio.engine.kernel import Kernel
from tracestudio.engine.layout import Status
from tracestudio.errors import Cancelled, KernelError
from tracestudio.plugins.analysis import Analysis
from tracestudio.progress import Progress
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.launch import Launch
from tracestudio.trace.store import ChunkStore


def execute(
    kernel: Kernel, run: Launch, record: bool, analysis: Analysis, keep_going: bool, progress: Progress
) -> None:
    """Raise `KernelError` or `Cancelled`, with `run` as far as it got, if the kernel does not end by itself."""
    store = ChunkStore()

    def deliver(chunk: Chunk) -> None:
        if record:
            store.append(chunk)
        analysis.consume(chunk)

    run.chunks, run.extras = store, run.extras | analysis.needs
    analysis.begin_launch(run)
    execution = Execution(kernel, run, deliver if record or analysis.generators else None, keep_going)
    try:
        while (status := execution.advance()) not in (Status.DONE, Status.FAULT):
            progress("Running", execution.fraction_done)
    except Cancelled as cancelled:
        cancelled.run = run
        raise
    finally:
        execution.close()
        analysis.end_launch(run)
    if status == Status.FAULT:
        raise KernelError(run.faults[-1], run)
