"""Heavy work waits in line, and each line has one thread that does it.

So thirty visitors need the scratch memory of one. Those who ask for the same thing share the work.
A rerun or a closed tab ends a page's wait, and work that nobody waits for is given up.

A thread ends when its line is empty. OpenMP keeps helpers for every thread that has used torch, and
once they outnumber the cores they sleep between operations, which slows all work by half.
"""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from grok_app.formatting import download_line, place_in_line
from grok_app.server import access, cores, memory
from grok_core import GrokError

Show = Callable[[float, str], object]  # the share that is done, and a line about it, or none

_QUICK = 0.3  # seconds between looks. Shorter waits show nothing
_PATIENCE = 1.0  # seconds in which a rerun can take up the wait again
_DOWNLOAD_PATIENCE = 10.0


class AbandonedError(BaseException):
    """Nobody is waiting for the result. No library mistakes this for a failure of its own."""


@dataclass(eq=False)
class Work:
    stage: str = ""  # empty until it has something to say
    share: float = 0.0
    waiters: int = 0
    left_at: float = 0.0
    future: Future[Any] = field(default_factory=Future)

    def on_progress(self, share: float, stage: str = "Computing") -> None:
        self.require_waiter(_PATIENCE)
        self.share, self.stage = share, stage

    def on_download(self, done: int, total: int) -> None:
        self.require_waiter(_DOWNLOAD_PATIENCE)
        self.show_download(done, total)

    def show_download(self, done: int, total: int) -> None:
        self.share = min(1, done / total)
        self.stage = download_line(done, total) if done < total else "Opening the model"

    def require_waiter(self, patience: float) -> None:
        if not self.waiters and time.monotonic() > self.left_at + patience:
            raise AbandonedError


# How the calling thread shows a wait. Drawing is also what lets Streamlit interrupt it.
SHOW_WAIT: ContextVar[Show] = ContextVar("show_wait", default=lambda *_: None)
_DOING: ContextVar[Work | None] = ContextVar("doing", default=None)


def current_work() -> Work:
    """For work that reports its progress."""
    work = _DOING.get()
    assert work is not None
    return work


class WorkQueue:
    def __init__(self, name: str) -> None:
        self._name = name
        self._works: dict[Hashable, Work] = {}  # in order, and the first one is running
        self._lock = threading.Lock()

    def result[T](self, key: Hashable, compute: Callable[[Work], T], show: Show | None = None) -> T:
        if doing := _DOING.get():  # part of other work, which already has its turn
            return compute(doing)
        show, waited = show or SHOW_WAIT.get(), False
        while True:
            work = self._join(key, compute)
            try:
                while not wait([work.future], _QUICK).done:
                    show(*self._state_of(work))
                    waited = True
            finally:
                with self._lock:
                    work.waiters, work.left_at = work.waiters - 1, time.monotonic()
            if not isinstance(work.future.exception(), AbandonedError):
                if waited:
                    show(1, "")
                return work.future.result()

    def _join(self, key: Hashable, compute: Callable[[Work], Any]) -> Work:
        with self._lock:
            if key not in self._works:
                if len(self._wanted()) > access.PUBLIC_WAITING_JOBS:
                    raise GrokError("Too many visitors are waiting. Try again in a minute.")
                if not self._works:
                    self._worker = ThreadPoolExecutor(1, self._name)
                self._works[key] = work = Work()
                work.future = self._worker.submit(self._do, key, compute)
            self._works[key].waiters += 1
            return self._works[key]

    def _do(self, key: Hashable, compute: Callable[[Work], Any]) -> Any:
        with self._lock:
            _DOING.set(work := self._works[key])
        try:
            work.require_waiter(patience=0)
            cores.use_all()
            memory.limit_growth()
            return compute(work)
        finally:
            _DOING.set(None)
            with self._lock:
                del self._works[key]
                if not self._works:
                    self._worker.shutdown(wait=False)

    def _wanted(self) -> list[Work]:
        return [work for at, work in enumerate(self._works.values()) if work.waiters or not at]

    def _state_of(self, work: Work) -> tuple[float, str]:
        with self._lock:
            ahead = self._wanted().index(work) if work in self._wanted() else 0
        return (0.0, place_in_line(ahead)) if ahead else (work.share, work.stage)


# Three lines, so that a slider never waits behind a whole run, a file or a language model.
CHECKPOINTS, WHOLE_RUNS, LANGUAGE_MODELS = (
    WorkQueue("checkpoint"),
    WorkQueue("run"),
    WorkQueue("language-model"),
)
