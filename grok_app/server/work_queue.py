"""Heavy work whose result a visitor waits for. Each queue does one piece at a time.

So thirty visitors need the scratch memory of one. Those who ask for the same thing share the work.
A rerun or a closed tab ends a page's wait, and work that nobody waits for is given up.
"""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from grok_app.formatting import download_line, place_in_queue
from grok_app.server import memory
from grok_app.server.scheduler import Scheduled, Scheduler

Show = Callable[[float, str], object]  # the share that is done, and a text about it, or none

_QUICK = 0.3  # seconds between looks. Shorter waits show nothing
_PATIENCE = 1.0  # seconds in which a rerun can take up the wait again
_DOWNLOAD_PATIENCE = 10.0


class AbandonedError(BaseException):
    """Nobody is waiting for the result. No library mistakes this for a failure of its own."""


@dataclass(eq=False)
class Work(Scheduled):
    """One computation, its progress and its result."""

    key: Hashable  # equal for equal work
    compute: Callable[[Work], Any]
    stage: str = ""  # empty until it has something to say
    share: float = 0.0
    waiters: int = 0
    left_at: float = 0.0
    future: Future[Any] = field(default_factory=Future)

    def is_wanted(self) -> bool:
        return self.waiters > 0

    def take_turn(self) -> bool:
        with _DOING.set(self):
            try:
                memory.limit_growth()
                self.future.set_result(self.compute(self))
            except BaseException as error:  # the visitors raise it
                self.future.set_exception(error)
        return True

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
    """Return the work that this thread is doing, so that it can report its progress."""
    work = _DOING.get()
    assert work is not None
    return work


class WorkQueue(Scheduler[Work]):
    def result[T](self, key: Hashable, compute: Callable[[Work], T], show: Show | None = None) -> T:
        """Wait for the work with this key, which `compute` does unless it is already queued."""
        if doing := _DOING.get():  # part of other work, which already has its turn
            return compute(doing)
        show, waited = show or SHOW_WAIT.get(), False
        while True:
            with self._lock:
                queued = self._first(lambda work: work.key == key and not work.future.done())
                work = queued or self._add(Work(key, compute))
                work.waiters += 1
            try:
                while not wait([work.future], _QUICK).done:
                    ahead, _ = self.place_of(work)
                    show(*(0.0, place_in_queue(ahead)) if ahead else (work.share, work.stage))
                    waited = True
            finally:
                with self._lock:
                    work.waiters, work.left_at = work.waiters - 1, time.monotonic()
            if not isinstance(work.future.exception(), AbandonedError):
                if waited:
                    show(1, "")
                return work.future.result()


# Three queues, so that a slider never waits behind a whole run, a file or a language model.
CHECKPOINTS = WorkQueue("checkpoint")
WHOLE_RUNS = WorkQueue("run")
LANGUAGE_MODELS = WorkQueue("language-model")
