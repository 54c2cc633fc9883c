"""Carry a prepared launch through to its end."""

import contextlib
import os
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tracestudio import jit
from tracestudio.api.runs import add_summary
from tracestudio.engine.execution import Execution
from tracestudio.engine.kernel import Kernel
from tracestudio.engine.layout import Status
from tracestudio.errors import Cancelled, KernelError, LaunchError
from tracestudio.options import Option
from tracestudio.plugins.analysis import Analysis
from tracestudio.progress import Progress
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.launch import Launch
from tracestudio.trace.sampling import BlockSampler
from tracestudio.trace.store import ChunkStore, TraceFull

if TYPE_CHECKING:
    from tracestudio.io.trace_writer import TraceWriter

# The debugger and tracepoints put their own kind of execution here.
execution_type: ContextVar[Callable[..., Execution]] = ContextVar("execution_type", default=Execution)
_LIMIT = Option("TRACESTUDIO_TRACE_LIMIT_GB", 64.0, "Trace size limit", minimum=0)
_MAX_WARPS = 1 << 32  # a run names its warp in 32 bits


@dataclass(frozen=True)
class Record:
    """How a launch is recorded. It can stand wherever `record=True` does."""

    into: TraceWriter | None = None  # the launch goes to this file as it runs
    chunks: bool = True  # False keeps no events, only the launch's counts, output and results
    block_step: int = 1  # keep the events of every n-th block; generators still see all blocks
    limit_gb: float | None = None  # of one launch's uncompressed trace; None takes TRACESTUDIO_TRACE_LIMIT_GB, or 64

    def __post_init__(self) -> None:
        if not 1 <= self.block_step < 1 << 31:
            raise LaunchError(f"the block sample must be every n-th block with n at least 1, not {self.block_step}")


_PLAIN = {True: Record(), False: Record(chunks=False)}


def _keeper(run: Launch, store: ChunkStore, record: Record) -> Callable[[Chunk], None]:
    sample = BlockSampler(run) if record.block_step > 1 else None
    limit = _LIMIT.parse(os.environ.get(_LIMIT.name) or _LIMIT.default) if record.limit_gb is None else record.limit_gb

    def keep(chunk: Chunk) -> None:
        if kept := sample(chunk) if sample else chunk:
            store.append(kept if kept.stored_values is None else replace(kept, stored_values=None))
        if store.nbytes > limit * 1e9 and not run.complete and not run.faults:
            raise TraceFull(
                f"{run.kernel} was stopped after {store.end:,} recorded warp instructions, at the trace's limit of "
                f"{limit:g} GB (uncompressed). If it is not endless, raise {_LIMIT.name} or run it without recording"
            )

    return keep


def execute(
    kernel: Kernel, run: Launch, record: bool | Record, analysis: Analysis, keep_going: bool, progress: Progress
) -> None:
    """Raise `KernelError` or `Cancelled`, with `run` as far as it got, if the kernel does not end by itself."""
    record = record if isinstance(record, Record) else _PLAIN[bool(record)]
    observed = record.chunks or bool(analysis.generators)
    if observed and run.warps > _MAX_WARPS:
        raise LaunchError(f"a recorded launch can have {_MAX_WARPS:,} warps, and this one has {run.warps:,}")
    run.extras, run.block_step = run.extras | analysis.needs, record.block_step

    def deliver(chunk: Chunk) -> None:
        analysis.consume(chunk)
        if record.chunks:
            keep(chunk)

    try:
        with contextlib.ExitStack() as ending:  # each step of it is taken, whatever the others raise
            run.chunks = store = record.into.begin_launch(run) if record.into else ChunkStore()
            if record.into:
                ending.callback(record.into.end_launch, run)
            keep = _keeper(run, store, record)
            with jit.listener.set(progress), contextlib.ExitStack() as running:
                running.callback(store.flush)
                analysis.begin_launch(run)
                running.callback(analysis.end_launch, run)
                execution = execution_type.get()(kernel, run, deliver if observed else None, keep_going)
                running.callback(execution.close)
                while (status := execution.advance()) not in (Status.DONE, Status.FAULT):
                    progress("Running", execution.fraction_done)
            if record.into:
                add_summary(run, progress)
    except Cancelled as cancelled:
        cancelled.run = run
        run.complete &= not isinstance(cancelled, TraceFull)
        raise
    if status == Status.FAULT:
        raise KernelError(run.faults[-1], run)
