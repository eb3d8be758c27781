"""Running independent jobs on every core, or on a Dask cluster, with a progress line."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import TypeVar

from afcore.checks import check_extra
from afcore.errors import DeviceError

Job = TypeVar("Job")
Result = TypeVar("Result")

_JOBS_PER_WORKER = 2
_CONNECT_TIMEOUT_S = 10
_LOG_PERIOD_S = 10.0


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int, scheduler: str | None = None
) -> Iterator[tuple[Job, Result]]:
    """Each job with its result, as they finish. Only a few jobs are ever waiting."""
    if workers <= 1 and scheduler is None:
        yield from ((job, work(job)) for job in jobs)
        return
    running: dict[Future[Result], Job] = {}

    def finished() -> Iterator[tuple[Job, Result]]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()

    with _cluster(scheduler) if scheduler else _processes(workers) as (executor, size):
        for job in jobs:
            running[executor.submit(work, job)] = job
            if len(running) >= _JOBS_PER_WORKER * size():
                yield from finished()
        while running:
            yield from finished()


@contextmanager
def progress(what: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each job. It draws a bar, or logs a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(what, total=total, completed=done)
            yield lambda: bar.advance(task)
        return
    logged_at = -_LOG_PERIOD_S

    def advance() -> None:
        nonlocal done, logged_at
        done += 1
        if done == total or time.monotonic() - logged_at >= _LOG_PERIOD_S:
            print(f"afcore: {done}/{total} {what}", file=sys.stderr, flush=True)
            logged_at = time.monotonic()

    yield advance


@contextmanager
def _processes(count: int) -> Iterator[tuple[Executor, Callable[[], int]]]:
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _prepare_worker) as pool:
        try:
            yield pool, lambda: count
        except BrokenProcessPool as error:
            raise DeviceError(
                "a worker was killed, perhaps for memory; try fewer --jobs"
            ) from error
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _prepare_worker() -> None:
    """Give a worker one thread, leave Ctrl-C to the parent, and exit when the parent does."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    import cv2

    cv2.setNumThreads(1)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, Callable[[], int]]]:
    check_extra("cluster", "--scheduler", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DeviceError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            print(f"afcore: waiting for a worker to join {address}", file=sys.stderr)
        yield client.get_executor(pure=False), lambda: max(sum(client.nthreads().values()), 1)
