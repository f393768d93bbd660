"""Who may change a run, what runs are called, and what their downloads hold."""

import io
import shutil
import tomllib
import zipfile
from dataclasses import replace

import pytest
from conftest import ROOT, SMALL, contents, wait_until
from filelock import FileLock
from visiting import checked, option, text, visit

from grok_app.charts.run_colours import run_colours
from grok_app.server import access, run_store
from grok_app.server.run_labels import labels_of
from grok_app.server.training_queue import QUEUE
from grok_core import GrokError, Settings, open_run, train
from grok_core.storage.archive import zipped
from grok_core.storage.catalogue import bundled_runs
from grok_core.storage.checkpoints.reading import Limits, Origin
from grok_core.storage.export import exported
from grok_core.storage.folder import read_title
from grok_core.storage.uploads import keep

OWNER, OTHER = "a" * 32, "b" * 32
ENDLESS = Settings.of("paper", p=11, steps=1_000_000, **SMALL)


@pytest.fixture(autouse=True)
def _empty_server(public_folder, monkeypatch):
    monkeypatch.setattr(run_store, "_OWNERS", {})
    yield
    QUEUE.close()


@pytest.fixture
def owned(small_run):
    return shutil.copytree(small_run, run_store.new_folder("add11", OWNER))


def trained(**choices):
    folder = run_store.new_folder("add11", OWNER)
    train(Settings.of(**{"p": 11, "steps": 1} | SMALL | choices), folder)
    return folder


def button(app, label):
    return next((each for each in app.button if each.label == label), None)


def own_labels():
    runs = run_store.visible_runs([], OWNER)
    return [label for name, label in labels_of(runs).items() if name not in bundled_runs()]


def test_an_owner_sees_their_runs_without_a_link_and_nobody_else_does(owned):
    counts = [len(visit("explorer", secret).selectbox[0].options) for secret in (OWNER, OTHER)]
    assert counts == [len(bundled_runs()) + 1, len(bundled_runs())]
    linked = visit("seeds_and_controls", OTHER, runs=f"mainline,{owned.name}")
    assert linked.table[0].value["Run"].str.replace("\\", "").tolist()[1] == "(a + b) mod 11"


@pytest.mark.parametrize("secret", [OWNER, OTHER])
def test_only_the_owner_is_offered_to_change_a_run(owned, secret):
    app = visit("train_now", secret, run=owned.name)
    assert "It reached its limit" in text(app.warning)
    offered = [bool(button(app, "Go on")), bool(app.get("menu_button"))]
    job = QUEUE.submit(ENDLESS, run_store.new_folder("add11", OWNER))
    offered.append(bool(button(visit("train_now", secret, run=job.folder.name), "Stop")))
    assert offered == [secret == OWNER] * 3
    assert bool(job.tabs) == (secret == OWNER)


def test_the_store_refuses_changes_by_others_and_to_bundled_runs(owned, grant, tmp_path):
    before = contents(owned)
    for change in (lambda *at: run_store.rename(at[0], "mine", at[1]), run_store.delete):
        for folder, secret in [(owned, OTHER), (owned, ""), (owned, owned.name)]:
            with pytest.raises(GrokError, match="Only the owner"):
                change(folder, secret)
    assert contents(owned) == before
    grant(bundled_runs()["mainline"].parent)
    assert not run_store.is_owner(bundled_runs()["mainline"], OWNER)


def test_deleting_spares_other_files_links_and_a_run_in_training(small_run, tmp_path, grant):
    grant(tmp_path)
    (tmp_path / "link").symlink_to(small_run)
    (small_run / "notes.txt").write_text("mine")
    before = contents(small_run)
    run_store.delete(tmp_path / "link", OWNER)
    with FileLock(small_run / ".lock"), pytest.raises(GrokError, match="still training"):
        run_store.delete(small_run, OWNER)
    assert contents(small_run) | {".lock": b""} == before | {".lock": b""}
    run_store.delete(small_run, OWNER)
    assert contents(small_run) == {"notes.txt": b"mine"}
    upload = shutil.copytree(ROOT / "tests/stored_runs/import-format-2", tmp_path / "upload")
    run_store.delete(upload, OWNER)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "untrusted"]


def test_an_onlooker_is_told_when_the_run_is_deleted(owned):
    app = visit("explorer", OTHER, run=owned.name, step=10)
    run_store.delete(owned, OWNER)
    assert "has been deleted" in text(checked(app.run()).warning)
    assert not app.query_params


def test_a_title_survives_more_training_a_copy_and_a_download(owned, small_run, tmp_path):
    run_store.rename(owned, "  Zoë's\n run ", OWNER)
    assert run_store.mirror(small_run, owned)
    train(replace(open_run(owned).record.settings, steps=35), owned, resume=True)
    keep(io.BytesIO(zipped(owned, "x")), Origin("x.zip"), tmp_path / "again")
    assert read_title(tmp_path / "again") == own_labels()[0].text == "Zoë's run"
    run_store.rename(owned, "", OWNER)
    assert own_labels()[0].text == "(a + b) mod 11"


def test_labels_show_what_differs_and_nothing_that_follows_from_it():
    for choices in ({}, {"weight_decay": 0.5}, {}, {"recipe": "paper"}, {"p": 13, "seed": 4}):
        trained(**choices)
    assert [label.text.replace("(a + b) mod ", "") for label in own_labels()] == [
        "11",
        "11, weight decay 0.5",
        "11 (2)",
        "11, recipe paper",
        "13",
    ]
    stems = [label.file_stem for label in own_labels()]
    assert len(set(stems)) == 5
    assert stems[1].startswith("add11-weight-decay-0.5-")


def test_uploads_with_one_file_name_and_runs_with_one_title_are_told_apart(owned):
    content = exported(open_run(owned).at(), "transformer-lens")
    for _ in range(2):
        run_store.store_upload(lambda: io.BytesIO(content), Origin("model.pth"), OWNER)
    run_store.rename(owned, "mainline", OWNER)
    labels = own_labels()
    assert [label.text for label in labels] == ["mainline (2)", "model.pth", "model.pth (2)"]
    assert len({label.file_stem for label in labels}) == 3


@pytest.mark.parametrize("page", ["train_now", "your_model", "explorer"])
def test_no_download_holds_a_secret_and_each_is_named_after_its_run(owned, page, monkeypatch):
    downloads = {}
    monkeypatch.setattr("grok_app.ui.downloads.hold_download", lambda *_: None)
    monkeypatch.setattr(
        "streamlit.download_button", lambda _, made, name, *a, **k: downloads.update({name: made()})
    )
    visit(page, OWNER, run=owned.name)
    assert len(downloads) > 3
    for name, content in downloads.items():
        assert name.startswith(owned.name[:12])
        for secret in (owned.name[12:], OWNER):
            assert secret.encode() not in name.encode() + content


def test_a_download_fits_the_upload_limit_and_goes_on_as_the_whole_run_does(tmp_path):
    whole = trained(steps=100)
    size, record = len(zipped(whole, "x")) / 1e6, open_run(whole).record
    for share, at in [(1.1, "all"), (0.99, "most"), (0.6, "some")]:
        content = zipped(whole, "x" * 170, share * size)
        run = keep(io.BytesIO(content), Origin("x.zip"), tmp_path / at, Limits(share * size))
        assert (run.steps == record.checkpoints) == (at == "all")
        assert {0, record.memorised_step, 100} <= set(run.steps)
        assert len(content) > min(share - 0.2, 0.9) * size * 1e6
    for folder in (whole, tmp_path / "some"):
        train(replace(record.settings, steps=110), folder, resume=True)
    last = "weights-0000110.safetensors"
    assert contents(whole)[last] == contents(tmp_path / "some")[last]


def test_the_page_says_when_a_download_leaves_checkpoints_out(owned, monkeypatch):
    assert not visit("train_now", OWNER, run=owned.name).info
    monkeypatch.setattr(access, "PUBLIC_UPLOAD_MEGABYTES", 0.2)
    count = sum(
        "weights" in n for n in zipfile.ZipFile(io.BytesIO(zipped(owned, "x", 0.2))).namelist()
    )
    assert f"has {count} of the run's" in text(visit("train_now", OWNER, run=owned.name).info)


def test_a_shared_server_takes_back_the_whole_paper_run_at_its_largest_modulus(tmp_path):
    settings = Settings.of("paper", p=access.PUBLIC_LARGEST["p"])
    # With the two steps of memorising and grokking, and Adam's two moments.
    copies = sum(map(settings.method.keeps_checkpoint, range(settings.steps + 1))) + 4
    size = sum(each.nbytes for each in settings.initial_weights().tensors().values())
    config = tomllib.loads((ROOT / ".streamlit/config.toml").read_text())
    assert copies * size / 1e6 + 1 < access.upload_megabytes() == config["server"]["maxUploadSize"]


@pytest.mark.parametrize(("typed", "limit"), [(None, 60), (20, 60), (30, 60), (45, 45)])
def test_a_run_goes_on_past_its_limit_and_names_the_options_it_does_not_take(owned, typed, limit):
    app = visit("train_now", OWNER, run=owned.name, new_p=11, new_weight_decay=0.5)
    if typed:
        option(app, "steps").set_value(typed).run()
    kept, asked = (" and step limit 60", " and step limit 20") if typed == 20 else ("", "")
    assert f"with weight decay 2{kept}. Your weight decay 0.5{asked} will be" in text(app.info)
    assert f"Up to step {limit}." in text(app.caption)
    # Each run of an AppTest is like a server's first, whose rerun would swallow the click.
    app.session_state["entered_through_navigation"] = True
    checked(button(app, "Go on").click().run())
    wait_until(lambda: not len(QUEUE))
    record = open_run(owned).record
    assert (record.steps, record.settings.weight_decay) == (limit, 2)


@pytest.mark.parametrize("trusted", [False, True])
def test_a_running_job_is_shown_to_its_owner_in_a_new_tab(owned, grant, trusted):
    grant(owned.parent if trusted else None)
    job = QUEUE.submit(ENDLESS, run_store.new_folder("add11", OWNER))
    app = visit("train_now", OWNER, run="mainline")
    assert button(app, "Stop")
    assert app.query_params["run"] == "mainline"  # so Back leaves the history as it is
    assert button(app, "Train now").disabled != trusted
    other_tab = visit("train_now", OWNER, run=owned.name)
    assert button(checked(button(other_tab, "Show it").click().run()), "Stop")
    QUEUE.close()
    assert checked(app.run()).query_params["run"] == job.folder.name


def test_no_two_runs_share_a_colour_and_a_bundled_one_keeps_its_own():
    colours = run_colours([*bundled_runs(), *map(str, range(40))])
    assert len(set(colours.values())) == len(colours)
    assert run_colours(["0", "mainline"]) == {name: colours[name] for name in ("0", "mainline")}


def test_a_comparison_keeps_its_other_runs_when_one_is_gone_and_shows_no_names(owned):
    app = visit("seeds_and_controls", OWNER, runs="mainline,gone,seed-1", beside="gone")
    assert app.table[0].value["Run"].tolist() == ["mainline", "seed\\-1"]
    assert "leaves out 1 run" in text(app.warning)
    assert owned.name not in text(app.warning)


def test_folders_with_commas_or_in_two_cases_can_be_compared(small_run, tmp_path, grant):
    names = ["wd=1,seed=2", "exp", "Exp"]
    for name in names:
        shutil.copytree(small_run, tmp_path / name)
    grant(tmp_path)
    app = visit("seeds_and_controls", runs="mainline")
    checked(app.multiselect[0].set_value(names[:2]).run())
    assert visit("seeds_and_controls", **app.query_params).multiselect[0].value == names[:2]


def test_both_pages_give_multiplication_the_same_chance_level():
    table = visit("seeds_and_controls", runs="multiplication").table[0].value
    assert table["Chance"].tolist() == ["2.6\u00a0%"]
    story = text(visit("logit_filters", run="multiplication").markdown)
    assert "guessing all but the products with zero gets 2.6 %" in story
