import os
import shutil
import time
from dataclasses import replace

import pytest
from conftest import SMALL

from grok_app import jobs, shelf, trust
from grok_core import GrokError, Settings, open_run

ENDLESS = Settings.of("paper", p=11, steps=1_000_000, **SMALL)
SHORT = Settings.of(p=11, steps=20, **SMALL)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def queue(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "runs_folder", lambda: tmp_path)
    queue = jobs.Queue()
    yield queue
    queue.save_and_stop()


def test_jobs_take_turns_and_stop_saves_the_run(queue, tmp_path):
    first, second, third = (
        queue.submit(s, tmp_path / n) for s, n in [(ENDLESS, "a"), (SHORT, "b"), (SHORT, "c")]
    )
    assert queue.submit(ENDLESS, tmp_path / "a") is first
    assert [queue.ahead_of(job) for job in (first, second, third)] == [0, 1, 2]
    wait_until(lambda: first.latest)
    queue.stop(second)
    queue.stop(first)
    wait_until(lambda: queue.find("c") is None)
    assert open_run(tmp_path / "a").record.status == "unfinished"
    assert not (tmp_path / "b").exists()
    assert open_run(tmp_path / "c").record.steps == 20


def test_a_failed_job_says_why_and_the_next_one_runs(queue, tmp_path):
    (tmp_path / "file").touch()
    failed = queue.submit(SHORT, tmp_path / "file" / "run")
    queue.submit(SHORT, tmp_path / "next")
    wait_until(lambda: queue.find("next") is None)
    assert "cannot be saved" in failed.error
    assert open_run(tmp_path / "next").record.steps == 20


def test_strangers_are_limited_in_size_time_and_number(queue, tmp_path, monkeypatch):
    with pytest.raises(GrokError, match="limits d_mlp"):
        queue.submit(Settings.of(d_mlp=2048), tmp_path / "wide")
    monkeypatch.setattr(trust, "PUBLIC_WAITING_JOBS", 0)
    monkeypatch.setattr(trust, "PUBLIC_MINUTES_PER_JOB", 0.02)
    queue.submit(ENDLESS, tmp_path / "a")
    with pytest.raises(GrokError, match="Too many"):
        queue.submit(SHORT, tmp_path / "b")
    wait_until(lambda: queue.find("a") is None)
    assert open_run(tmp_path / "a").record.status == "unfinished"


@pytest.mark.parametrize(
    ("is_trusted", "left"), [(False, ["2", "3"]), (True, ["0", "1", "2", "3"])]
)
def test_only_strangers_runs_give_way_to_new_ones(tmp_path, monkeypatch, is_trusted, left):
    monkeypatch.setattr(shelf, "runs_folder", lambda: tmp_path)
    monkeypatch.setattr(trust, "is_trusted", lambda: is_trusted)
    monkeypatch.setattr(trust, "PUBLIC_RUNS_KEPT", 3)
    for age in range(4):
        (tmp_path / str(age)).mkdir()
        (tmp_path / str(age) / "run.json").touch()
        os.utime(tmp_path / str(age), (age, age))
    shelf.make_room()
    assert sorted(path.name for path in tmp_path.iterdir()) == left


def test_going_on_with_a_run_evicts_nothing(queue, small_run, monkeypatch):
    monkeypatch.setattr(trust, "PUBLIC_RUNS_KEPT", 2)
    os.utime(small_run, (0, 0))
    newer = shutil.copytree(small_run, small_run.with_name("newer"))
    os.utime(newer)
    job = jobs.Job(replace(open_run(small_run).record.settings, steps=99), small_run)
    job.stop.set()
    job.run()
    assert [open_run(folder).record.steps for folder in (small_run, newer)] == [31, 30]
