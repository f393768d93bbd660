import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from conftest import wait_until

from grok_app.server import access, cores, work_queue
from grok_app.server.work_queue import WorkQueue
from grok_core import GrokError


class Rerun(BaseException):
    pass


def interrupt(*_):
    raise Rerun


@pytest.fixture
def busy(monkeypatch):
    """A queue whose first job lasts until the event is set, and threads to wait in."""
    monkeypatch.setattr(work_queue, "_QUICK", 0.01)
    queue, started, go_on = WorkQueue("test"), threading.Event(), threading.Event()
    with ThreadPoolExecutor(8) as visitors:
        visitors.submit(queue.result, "first", lambda _: (started.set(), go_on.wait()))
        started.wait()
        yield queue, go_on, visitors
        go_on.set()


def test_visitors_see_their_place_and_share_equal_work(busy):
    (queue, go_on, visitors), done, shown, answers = busy, [], {}, []
    for visitor, key in enumerate("aba"):
        answers.append(
            visitors.submit(
                queue.result,
                key,
                lambda _, key=key: done.append(key) or key,
                lambda _, text, visitor=visitor: shown.update({visitor: text}),
            )
        )
        wait_until(lambda visitor=visitor: visitor in shown)
    assert [text.split("behind ")[1][0] for text in shown.values()] == ["1", "2", "1"]
    go_on.set()
    assert ([answer.result() for answer in answers], done) == (list("aba"), list("ab"))
    assert set(shown.values()) == {""}


def test_waiting_work_is_dropped_when_its_visitor_leaves(busy):
    (queue, go_on, _), done = busy, []
    with pytest.raises(Rerun):
        queue.result("left", done.append, interrupt)
    go_on.set()
    assert (queue.result("next", lambda _: 7), done) == (7, [])


def test_running_work_is_given_up_when_its_visitor_leaves(monkeypatch):
    monkeypatch.setattr(work_queue, "_PATIENCE", 0.01)
    queue = WorkQueue("test")
    with pytest.raises(Rerun):
        queue.result("key", lambda work: wait_until(lambda: work.on_progress(0.5)), interrupt)
    assert queue.result("next", lambda _: 7) == queue.result("key", lambda _: 7)


def test_a_queue_is_bounded(busy, monkeypatch):
    monkeypatch.setattr(access, "PUBLIC_WAITING_JOBS", 0)
    with pytest.raises(GrokError, match="Too many"):
        busy[0].result("second", print)


def test_work_can_ask_for_more_work_and_its_errors_reach_the_visitor():
    queue = WorkQueue("test")
    with pytest.raises(ZeroDivisionError):
        queue.result("outer", lambda _: queue.result("inner", lambda _: 1 / 0))
    assert queue.result("outer", lambda _: queue.result("inner", lambda _: 7)) == 7


def test_an_empty_queue_keeps_no_thread():
    queue = WorkQueue("test")
    for key in range(20):
        worker = queue.result(key, lambda _: threading.current_thread())
    worker.join(30)
    assert not worker.is_alive()


def test_each_thread_keeps_its_own_share_of_the_cores(monkeypatch):
    monkeypatch.setattr(cores, "_ALL", 3)

    def count(thread, choose=lambda: None):
        return thread.submit(lambda: choose() or torch.get_num_threads()).result()

    before = torch.get_num_threads()
    with ThreadPoolExecutor(1) as training, ThreadPoolExecutor(1) as page:
        training.submit(cores.use_all).result()
        assert (count(page, cores.leave_one_free), count(training)) == (2, 3)
        assert count(page, lambda: cores.leave_one_free(359)) == 3
    torch.set_num_threads(before)
