"""Rebuild the bundled runs with `make weights`. It can be interrupted and run again.

Each run is trained in full under build/, then copied here with fewer checkpoints, in float16 except
the last, and without optimizer state.
"""

from dataclasses import asdict, replace
from pathlib import Path

from grok_app.cli.training import train_with_progress
from grok_core import Settings, open_run
from grok_core.runs import folder as folders

HERE = Path(__file__).parent

# Each run's settings and the steps to keep, which are dense where its curves move.
RUNS = {
    "mainline": (
        Settings.of("paper"),
        [
            *(0, 50, 100, 150, 200, 400, 600, 1000, 1400),
            *range(2000, 8000, 1000),
            *(7500, 8000, 8500),
            *range(8750, 11_750, 250),
            *(12_000, 12_500, 13_000, 14_000, 16_000, 20_000, 24_000, 30_000, 36_000, 40_000),
        ],
    ),
}


def bundle(name: str, settings: Settings, steps: list[int]) -> None:
    full, bundled = HERE.parent / "build" / name, HERE / name
    record = train_with_progress(asdict(settings), full, resume=True, device="cpu")
    print(f"{name}: {record.outcome}")
    if record.steps != steps[-1]:
        raise SystemExit(1)
    run = open_run(full)
    weights = {
        step: {
            key: tensor if step == steps[-1] else tensor.half()
            for key, tensor in run.at(step).weights.tensors().items()
        }
        for step in steps
    }
    bundled.mkdir(exist_ok=True)
    folders.save(bundled, replace(record, checkpoints=tuple(steps)), run.curves, weights)


if __name__ == "__main__":
    for name, (settings, steps) in RUNS.items():
        bundle(name, settings, steps)
