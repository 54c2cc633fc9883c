"""Where a sweep's points run: in this process, in local ones, or on a Dask cluster."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

from tracestudio.api.sweep_points import Point, Row, run_point
from tracestudio.errors import Cancelled, Error

_POLL_SECONDS = 0.1
_CONNECT_SECONDS = 10
_stop: Any = None  # in a local worker: the event by which the sweep cancels it


def run_points(
    points: Sequence[Point], folder: Path, jobs: int, scheduler: str | None, tick: Callable[[], None]
) -> Generator[tuple[Point, list[Row]]]:
    """Yield each point as it ends. `tick` is called often, and may raise to stop them all."""
    if not points or (not scheduler and min(jobs, len(points)) == 1):
        for point in points:
            yield point, run_point(point, folder, lambda activity, fraction: tick())
        return
    with _cluster(scheduler) if scheduler else _processes(min(jobs, len(points))) as executor:
        work = _on_cluster if scheduler else _in_process
        waiting = {executor.submit(work, point, folder): point for point in points}
        while waiting:
            for future in futures.wait(waiting, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                point = waiting.pop(future)
                try:
                    rows = future.result()
                except Error:
                    raise
                except Exception as problem:  # such as a worker that was killed for its memory
                    rows = [{"status": f"its worker failed: {type(problem).__name__}: {problem}"}]
                yield point, rows
            tick()


@contextlib.contextmanager
def _processes(count: int) -> Iterator[futures.Executor]:
    context = multiprocessing.get_context("spawn")
    stop = context.Event()
    executor = futures.ProcessPoolExecutor(count, context, _start_worker, (stop,))
    try:
        yield executor
    finally:
        stop.set()
        executor.shutdown(cancel_futures=True)


def _start_worker(stop: Any) -> None:
    global _stop
    _stop = stop
    signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl-C comes by way of the sweep
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _in_process(point: Point, folder: Path) -> list[Row]:
    def check(activity: str, fraction: float | None) -> None:
        if _stop.is_set():
            raise Cancelled

    check("", None)
    return run_point(point, folder, check)


@contextlib.contextmanager
def _cluster(scheduler: str) -> Iterator[futures.Executor]:
    try:
        import distributed
    except ImportError:
        raise Error(f"a scheduler needs Dask: run {sys.executable} -m pip install distributed") from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as problem:
        raise Error(f"cannot reach a Dask scheduler at {scheduler}: {problem}") from None
    with client:  # closing it withdraws the points that have not ended
        yield client.get_executor(pure=False)


def _on_cluster(point: Point, folder: Path) -> list[Row]:
    import distributed

    worker = distributed.get_worker()
    key = worker.get_current_task()

    def check(activity: str, fraction: float | None) -> None:
        if getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled":
            raise Cancelled

    if not folder.is_dir():
        raise Error(f"a Dask worker cannot see {folder}; the cluster must share the sweep's files")
    return run_point(point, folder, check)
