"""Where a sweep's runs are trained. Both kinds of worker come as a standard `Executor`."""

import logging
import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

import torch
lazy import distributed

from grok_core.arguments import whole_number
from grok_core.errors import GrokError

_ATTEMPTS = 3  # a run that kills its worker this often has failed
_SECONDS_TO_CONNECT = 10


@contextmanager
def workers(scheduler: str | None, count: int | None, runs: int) -> Iterator[Executor]:
    """Leaving it ends all work that is still under way here."""
    if scheduler is None:
        cores = torch.get_num_threads()
        count = whole_number("The number of workers", cores if count is None else count, 1, 1024)
        count = max(1, min(count, runs))
        with _Processes(count, threads=max(1, cores // count)) as local:
            yield local
        return
    if count is not None:
        raise GrokError("A cluster brings its own workers, so their number cannot be chosen.")
    try:
        client = distributed.Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except ImportError:
        raise GrokError("A scheduler needs Dask: pip install 'dask[distributed]'.") from None
    except (OSError, ValueError, TypeError) as error:
        raise GrokError(f"There is no Dask scheduler at {scheduler!r}.") from error
    # It would print a traceback for what the sweep reports in one line.
    with _silenced(logging.getLogger("distributed.client")), client:
        if not client.nthreads():
            logging.getLogger(__name__).warning("The scheduler has no workers yet. Waiting.")
        yield client.get_executor(pure=False)


@contextmanager
def _silenced(logger: logging.Logger) -> Iterator[None]:
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


class _Processes(ThreadPoolExecutor):
    """Each thread has a process of its own, so a killed one takes no other run with it."""

    def __init__(self, count: int, threads: int) -> None:
        super().__init__(count)
        self._context = multiprocessing.get_context("spawn")
        self._lifeline, self._held_end = self._context.Pipe(duplex=False)
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._threads_each = threads

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._in_process, function, args, kwargs)

    def _in_process(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        thread = threading.get_ident()
        for _ in range(_ATTEMPTS):
            if self._held_end.closed:
                break
            if thread not in self._pools:
                setup = self._lifeline, self._threads_each, self._scratch.name
                self._pools[thread] = ProcessPoolExecutor(1, self._context, _start_worker, setup)
            try:
                return self._pools[thread].submit(function, *args, **kwargs).result()
            except BrokenProcessPool:
                self._pools.pop(thread).shutdown()
        raise GrokError(f"Its worker died {_ATTEMPTS} times. It may need more memory.")

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._held_end.close()
        super().shutdown(cancel_futures=True)
        for pool in self._pools.values():
            pool.shutdown()
        self._scratch.cleanup()


def _start_worker(lifeline: Connection, threads: int, scratch: str) -> None:
    def end_with_the_sweep() -> None:
        with suppress(EOFError):
            lifeline.recv()  # nothing is sent: it returns when the sweep ends, however it ends
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(threads)
    tempfile.tempdir = scratch
    threading.Thread(target=end_with_the_sweep, daemon=True).start()
