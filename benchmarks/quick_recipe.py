"""The quick recipe on a range of seeds: when it memorises, groks and stops."""

import tempfile
from statistics import median

import typer

from grok_core import Settings, train


def main(first_seed: int = 0, seeds: int = 10) -> None:
    print("seed  memorised  test accuracy then  grokked  stopped  test loss  seconds  status")
    records = []
    for seed in range(first_seed, first_seed + seeds):
        with tempfile.TemporaryDirectory() as folder:
            r = train(Settings.of(seed=seed), folder)
        records.append(r)
        print(
            f"{seed:4}  {r.memorised_step!s:>9}  {r.test_accuracy_when_memorised or 0:18.1%}  "
            f"{r.grok_step!s:>7}  {r.steps:7}  {r.test_loss:9.1e}  {r.seconds:7.1f}  {r.status}"
        )
    grok_steps = [record.grok_step for record in records if record.grok_step is not None]
    print(
        f"{len(grok_steps)} of {seeds} grokked, at a median of {median(grok_steps or [0])} steps. "
        f"A whole run takes a median of {median(record.seconds for record in records):.1f} s."
    )


if __name__ == "__main__":
    typer.run(main)
