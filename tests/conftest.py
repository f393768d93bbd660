import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from grok_core import Settings, open_run, train

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
SMALL = {"d_model": 32, "d_mlp": 64}


@pytest.fixture(scope="session")
def mainline():
    return open_run("mainline")


@pytest.fixture(scope="session")
def checkpoints():
    """Files written by other tools, which are not part of the project."""
    folder = ROOT.parent / "shared" / "checkpoints"
    if not folder.is_dir():
        pytest.skip("the reference checkpoints are not beside this clone")
    return folder


@pytest.fixture(scope="session")
def _small_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / "run"
    train(Settings.of(p=11, steps=30, **SMALL), folder)
    return folder


@pytest.fixture
def small_run(_small_run, tmp_path):
    """A short run's folder, which the test may damage."""
    return Path(shutil.copytree(_small_run, tmp_path / "run"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
