"""`grokking-lab train`: a progress bar, and a clean stop on Ctrl-C."""

import signal
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as ProgressBar

from grok_app.words import progress_line
from grok_core.runs.folder import holds_run, read_record
from grok_core.runs.record import Record
from grok_core.training.recipes import Settings
from grok_core.training.trainer import Progress, train


def train_with_progress(choices: dict[str, Any], folder: Path, resume: bool, device: str) -> Record:
    if resume and holds_run(folder):
        settings = replace(read_record(folder).settings, **choices)
    else:
        settings = Settings.of(**choices)

    stop = threading.Event()
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, lambda *_: stop.set())

    console = Console(stderr=True)
    columns = BarColumn(bar_width=15), TextColumn("{task.description}")
    with ProgressBar(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Starting", total=1)

        def show(progress: Progress) -> None:
            bar.update(task, completed=progress.share_done, description=progress_line(progress))

        return train(
            settings,
            folder,
            resume=resume,
            device=device,
            on_progress=show,
            should_stop=stop.is_set,
        )
