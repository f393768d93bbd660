"""Background jobs in a queue, and the one thread that gives them their turns.

The thread ends when the queue is empty. OpenMP keeps helpers for every thread that has used torch,
and once they outnumber the cores they sleep between operations, which slows all work by half.
"""

import atexit
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import Context
from itertools import dropwhile
from typing import Self

from grok_app.server import access, cores
from grok_core import GrokError

_SECONDS_TO_CLOSE = 30


class Scheduled(ABC):
    """What a scheduler needs of a job."""

    @abstractmethod
    def is_wanted(self) -> bool:
        """Say whether anyone still waits for this job. If not, it gets no further turn."""

    @abstractmethod
    def take_turn(self) -> bool:
        """Work, and say whether the job has ended. If not, it goes to the back. Must not raise."""

    def can_follow(self, other: Self) -> bool:
        """Say whether the turns of `other` do this job's work too."""
        return False

    def follow(self, other: Self) -> bool:
        """Take over what `other` has done if this job can, and say whether it did."""
        return False


class Scheduler[Job: Scheduled]:
    """Runs jobs one at a time, in the order of their arrival."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._jobs: list[Job] = []  # the first one is running
        self._lock = threading.Condition()

    def __len__(self) -> int:
        return len(self._jobs)

    def place_of(self, job: Job) -> tuple[int, Job]:
        """Return how many turns come before this job's, and the job whose turn that is."""
        with self._lock:
            leaders: list[Job] = []
            for other in self._active(also=job):
                if other is job or job.can_follow(other):
                    return len(leaders), other
                if not any(map(other.can_follow, leaders)):
                    leaders.append(other)
        return 0, job

    def close(self) -> None:
        """Wait for the queue to empty, so that the process does not end in the middle of a turn."""
        with self._lock:
            self._lock.wait_for(lambda: not self._jobs, _SECONDS_TO_CLOSE)

    def _first(self, matches: Callable[[Job], bool]) -> Job | None:
        with self._lock:
            return next(filter(matches, self._jobs), None)

    def _add(self, job: Job, limited: bool = True) -> Job:
        with self._lock:
            if limited and len(self._active()) > access.PUBLIC_WAITING_JOBS:
                raise GrokError("Too many jobs are waiting. Try again in a minute.")
            if not self._jobs:
                # An empty context, so that nothing of this visitor's reaches the jobs of others.
                threading.Thread(
                    target=self._work, name=self._name, daemon=True, context=Context()
                ).start()
                atexit.unregister(self.close)
                atexit.register(self.close)  # late, so that it runs before any clean-up
            self._jobs.append(job)
        return job

    def _active(self, also: Job | None = None) -> list[Job]:
        """List the running job and those that are still wanted."""
        return [job for job in self._jobs if job in (self._jobs[0], also) or job.is_wanted()]

    def _work(self) -> None:
        while True:
            with self._lock:
                job = self._jobs[0]
            cores.use_all()
            ended = job.take_turn()
            with self._lock:
                served = [job, *(each for each in self._jobs[1:] if each.follow(job))]
                waiting = [each for each in self._jobs if each not in served]
                waiting += [each for each in served if not ended and each.is_wanted()]
                # Further back, a job keeps its place in case its visitor returns.
                self._jobs = list(dropwhile(lambda each: not each.is_wanted(), waiting))
                if not self._jobs:
                    self._lock.notify_all()
                    return
