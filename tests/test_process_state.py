"""The library leaves the process as it found it. Only the app and the command line tune it."""

import os
import subprocess
import sys

import pytest
import torch
from conftest import ROOT, SMALL

from grok_core import Settings, train
from grok_core.devices import tuned_cpu


def test_only_the_app_and_the_command_line_set_an_environment_variable():
    code = """
import os, torch
before = dict(os.environ)
import grok_core, grok_core.lm, grok_app.draw
print(dict(os.environ.items() ^ before.items()))
"""
    assert printed_by(code) == "{}\n"
    check = "import os, sys; print('GOMP_SPINCOUNT' in os.environ, 'torch' in sys.modules)"
    for start in ("import grok_app.ui", "import grok_app.cli.main"):
        assert printed_by(f"{start}; {check}") == "True False\n"


def printed_by(code):
    variables = {name: text for name, text in os.environ.items() if name != "GOMP_SPINCOUNT"}
    return subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=variables, text=True)


def flushes_denormals():
    return bool(torch.tensor(1e-30) * 1e-10 == 0)


@pytest.mark.parametrize("flushing", [False, True])
def test_training_leaves_the_denormal_mode_as_it_was(flushing, tmp_path):
    torch.set_flush_denormal(flushing)
    try:
        with tuned_cpu():
            train(Settings.of(p=11, steps=1, **SMALL), tmp_path)
            assert flushes_denormals()
        assert flushes_denormals() == flushing
    finally:
        torch.set_flush_denormal(False)
