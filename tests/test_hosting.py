"""Trust and a class of thirty, against real servers on loopback."""

import gc
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import psutil
import pytest
from visiting import visit

from benchmarks.load import PAGES, train_and_check
from benchmarks.serving import server
from benchmarks.visitor import Visitor
from grok_app.server import access, container, memory, result_cache, run_store
from grok_core import GrokError

DIRECT = {"Host": "127.0.0.1:8501", "Origin": "http://127.0.0.1:8501"}
TINY = {"Modulus": 11, "Step limit": 60, "Model width": 16, "Neurons": 32}


@pytest.mark.parametrize(
    "change",
    [
        {"Host": "lab.example.org"},
        {"Host": "localhost.example.org:8501"},
        {"Host": ""},
        {"Origin": "https://lab.example.org"},
        {"Origin": "http://127.0.0.1.example.org"},
        {"Origin": ""},
        {"X-Forwarded-For": "127.0.0.1"},
        {"x-forwarded-host": "localhost"},
        {"Forwarded": "for=127.0.0.1"},
        {"Via": "1.1 proxy"},
        {"X-Real-IP": "127.0.0.1"},
        {"CF-Connecting-IP": "127.0.0.1"},
    ],
    ids=str,
)
def test_a_proxy_or_a_foreign_name_loses_trust(change):
    assert access.is_direct(DIRECT)
    assert access.is_direct({"host": "LOCALHOST:80", "origin": "http://localhost"})
    assert not access.is_direct(DIRECT | change)


def test_a_trusted_server_treats_a_proxied_visitor_as_untrusted(small_run):
    with (
        server(small_run.parent) as app,
        Visitor(app.url) as owner,
        Visitor(app.url, {"X-Forwarded-For": "127.0.0.1"}) as untrusted,
    ):
        for visitor in (owner, untrusted):
            visitor.open("your_model", run="run")
        assert ["no such run" in each.text.replace("\\", "") for each in (owner, untrusted)] == [
            0,
            1,
        ]
        assert [len(each.elements("text_input")) for each in (owner, untrusted)] == [1, 0]
        train_and_check(untrusted, TINY)
        assert list(small_run.parent.iterdir()) == [small_run]


@pytest.fixture(scope="module")
def public():
    with server() as app:
        yield app.url


def test_a_plain_server_trusts_not_even_a_direct_visitor(public):
    with Visitor(public) as visitor:
        visitor.open("your_model")
        assert not visitor.elements("text_input")


def test_thirty_visitors_train_at_once_and_each_gets_their_own_run(public):
    def student(number):
        with Visitor(public) as visitor:
            return train_and_check(visitor, TINY | {"Seed": number % 10})[1]

    with ThreadPoolExecutor(30) as everyone:
        assert len(set(everyone.map(student, range(30)))) == 30


def test_a_job_shows_its_place_and_ends_after_its_tab_closes(public):
    endless = TINY | {"Step limit": 1_000_000, "Weight decay": 0, "Training fraction": 0.3}
    with Visitor(public) as first, Visitor(public) as second:
        for seed, visitor in enumerate((first, second)):
            visitor.open("train_now")
            visitor.click("Train now", endless | {"Seed": seed})
        assert "Waiting in the queue, behind 1 other job" in second.text
        second.click("Stop")
        assert first.widget("button", "Train now").disabled
    with Visitor(public) as third:
        third.open("train_now")
        third.click("Train now", TINY)
        third.watch_until(lambda: third.widget("download_button", "Download the run"))
        third.open("train_now", run=first.choices["run"])
        assert "It is unfinished at step" in third.text


@pytest.fixture
def put_in_container(tmp_path, monkeypatch):
    def put(membership, files):
        for name, content in {"self": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        monkeypatch.setattr(container, "_MEMBERSHIP", tmp_path / "self")
        monkeypatch.setattr(container, "_GROUPS", tmp_path)

    return put


@pytest.mark.parametrize(
    ("membership", "files", "limits"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, [2]),
        ("0::/pod/app", {"pod/cpu.max": "7800 100000", "pod/app/cpu.max": "max 100000"}, [1]),
        *(
            (
                "3:cpuset:/\n2:cpu,cpuacct:/",
                {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": 50000},
                limits,
            )
            for quota, limits in [(125000, [3]), (-1, [])]
        ),
    ],
)
def test_a_containers_share_of_the_cores_is_read(put_in_container, membership, files, limits):
    put_in_container(membership, files)
    assert container.core_limits() == limits


def test_freed_memory_is_handed_back_only_after_growth(monkeypatch):
    glibc, sizes = Mock(), iter(size * 2**20 for size in (500, 530, 560, 510, 540))
    monkeypatch.setattr(memory, "_GLIBC", glibc)
    monkeypatch.setattr(memory, "_size", lambda: next(sizes))
    monkeypatch.setattr(memory, "_trimmed_size", 0)
    memory.return_freed_memory()
    counts = [memory.limit_growth() or glibc.malloc_trim.call_count for _ in range(3)]
    assert counts == [1, 2, 2]


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/", {"memory.max": "900000000"}, 900),
        ("0::/pod/app", {"pod/memory.max": "800000000", "pod/app/memory.max": "max"}, 800),
        ("4:memory:/host/only\n1:cpu:/", {"memory/memory.limit_in_bytes": "700000000"}, 700),
    ],
)
def test_a_containers_limit_counts(put_in_container, membership, files, limit):
    put_in_container(membership, files)
    used = psutil.Process().memory_info().rss
    assert memory.room() == pytest.approx(limit * 10**6 - used, abs=2e7)
    with pytest.raises(GrokError, match="GPT-2 needs 1,200 MB"):
        memory.require_room(1200, "GPT-2")


@pytest.mark.parametrize("page", PAGES)
def test_an_open_tab_holds_none_of_its_pages_variables(page):
    main, tab = sys.modules["__main__"], visit(page)
    sys.modules["__main__"] = main
    gc.collect()
    scripts = [each.get("__file__") for each in gc.get_objects() if type(each) is dict]
    assert not [file for file in scripts if str(file).endswith(f"pages/{page}.py")]
    assert tab.title


def test_only_a_run_and_its_mirror_share_analyses(small_run, tmp_path):
    copy = shutil.copytree(small_run, tmp_path / "copy")
    assert run_store.mirror(small_run, tmp_path / "mirror")
    own, mirrored, copied = (
        result_cache.network(result_cache.last_checkpoint(folder))
        for folder in (small_run, tmp_path / "mirror", copy)
    )
    assert own is mirrored
    assert own is not copied
