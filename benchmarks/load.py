"""A class on one public server, started on loopback. Any error or crossed result fails."""

import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import typer

import grok_core as grok
from benchmarks.measuring import PeakMemory, megabytes_of, table, time_text
from benchmarks.serving import ROOT, server
from benchmarks.visitor import Visitor
from grok_app.formatting import frequencies_text
from grok_core.lm.stored import PROMPTED_MODELS
from grok_core.storage.catalogue import bundled_runs

PAGES = sorted(path.stem for path in (ROOT / "pages").glob("*.py"))
_STEPS = grok.open_run("mainline").steps


def browse(visitor: Visitor, pages: list[str], seed: int) -> list[float]:
    """Each page at a random step. Returns how long each took."""
    chance, times = random.Random(seed), []
    for page in pages:
        start = time.perf_counter()
        visitor.open("" if page == "explorer" else page, step=chance.choice(_STEPS))
        times.append(time.perf_counter() - start)
    return times


def train_and_check(visitor: Visitor, numbers: dict[str, float]) -> tuple[float, str]:
    """Returns the wait for the result, and the run's name. `numbers` go into the options."""
    visitor.open("train_now")
    start = time.perf_counter()
    visitor.click("Train now", numbers)
    visitor.watch_until(lambda: visitor.widget("download_button", "Download the run"))
    waited, name = time.perf_counter() - start, visitor.choices["run"]

    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "run.zip").write_bytes(visitor.download("Download the run"))
        run = grok.open_run(file)
        assert run.record and run.record.status != "unfinished"
        assert run.record.settings.seed == numbers.get("Seed", 0), "another visitor's run"
        key = grok.key_frequencies(run.at())
    visitor.open("", run=name)
    assert (frequencies_text(key) if key else "no key frequencies") in visitor.text
    *bundled, own = visitor.widget("selectbox", "Run").options
    assert len(bundled) == len(bundled_runs()) and own == str(run.task)
    return waited, name


def _student(url: str, number: int) -> tuple[list[float], float, str]:
    """Two in three keep the defaults. The rest choose a seed of their own."""
    with Visitor(url) as visitor:
        waited, name = train_and_check(visitor, {} if number % 3 else {"Seed": 100 + number})
        for page in ("training_dynamics", "your_model"):
            visitor.open(page, run=name)
        return (
            browse(visitor, random.Random(number).sample(PAGES, len(PAGES)), number),
            waited,
            name,
        )


def _linguist(url: str, number: int) -> None:
    with Visitor(url) as visitor:
        visitor.open("inside_gpt2", first=100 + number)
        assert f"answers **{163 + number}**" in visitor.text
        visitor.open("filters_and_patching", first=100 + number)
        if number < len(PROMPTED_MODELS):
            visitor.open("pretraining", prompted=list(PROMPTED_MODELS)[number], examples=2)
        assert "What you see is a stored result" not in visitor.text


def measured(visitors: int = 30, language_models: bool = True) -> str:
    with server() as app, ThreadPoolExecutor(visitors) as everyone:
        with PeakMemory(app.pid) as alone, Visitor(app.url) as visitor:
            browse(visitor, PAGES, seed=-1)
        with PeakMemory(app.pid) as together:
            results = list(everyone.map(partial(_student, app.url), range(visitors)))
        assert len({name for _, _, name in results}) == visitors
        levels = []
        with Visitor(app.url) as visitor:
            for hundred in range(5):
                browse(visitor, random.Random(hundred).choices(PAGES, k=100), seed=100 + hundred)
                levels.append(f"{megabytes_of(app.pid):,}")
        pages = [*times for times, _, _ in results]
        usual, own = ([r[1] for n, r in enumerate(results) if bool(n % 3) == k] for k in (1, 0))
        rows = [
            ("One visitor opens every page", f"{alone.megabytes:,} MB", "690 MB"),
            (f"{visitors} train, download and browse", f"{together.megabytes:,} MB", "1,500 MB"),
            ("After each 100 more pages", f"{', '.join(levels)} MB", "Levels off"),
        ]
        if language_models:
            with PeakMemory(app.pid) as loaded:
                list(everyone.map(partial(_linguist, app.url), range(visitors)))
            what = f"Then {visitors} ask GPT-2, and {len(PROMPTED_MODELS)} models are prompted"
            rows.append((what, f"{loaded.megabytes:,} MB", "2,500 MB"))
    return (
        f"{table(('Server memory', 'Measured', 'Limit'), rows)}\n"
        "There was no error and no crossed result. Those who trained with the defaults waited a "
        f"median of {time_text(median(usual))}, and the {len(own)} with their own seeds "
        f"{time_text(median(own))}. The longest wait was {time_text(max(usual + own))}. "
        f"With nobody pausing to read, a page took a median of {time_text(median(pages))}, "
        f"and 19 in 20 under {time_text(quantiles(pages, n=20)[-1])}.\n"
    )


def main(visitors: int = 30, language_models: bool = True) -> None:
    print(measured(visitors, language_models))


if __name__ == "__main__":
    typer.run(main)
