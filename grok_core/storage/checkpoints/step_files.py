"""A folder or a zip file with one checkpoint for each step, as the contents of one run.

The messages here complete "FOLDER cannot be opened: ...".
"""

import io
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

import torch

from grok_core.errors import GrokError
from grok_core.storage.checkpoints import container
from grok_core.storage.checkpoints.config import Entry, entries_in
from grok_core.storage.checkpoints.contents import (
    MOST_STATES,
    Contents,
    NoWeightsError,
    contents_of,
)
from grok_core.storage.checkpoints.logs import Logs, Series, logs_in, series_by_row
from grok_core.storage.checkpoints.sections import sections_of
from grok_core.storage.checkpoints.state_dicts import is_side_copy

ENDINGS = (".pth", ".pt", ".ckpt", ".bin", ".safetensors", ".pth.tar", ".pt.tar")
_CONFIG_FILE = re.compile(r"(model_)?(config|cfg|args|hparams)\.json")
_LOG_FILE = re.compile(r"(trainer_state|metrics|history|losses|logs?)\.json")
_LABELS = [rf"{word}[_=-]?([0-9]{{1,9}})" for word in ("step", "iter(?:ation)?", "ep(?:och)?")]
_DATE = (
    r"(?<![0-9])(20[0-9]{2}-?[01][0-9]-?[0-3][0-9]([_t -]?[0-9]{2}(-?[0-9]{2}){1,2})?|[0-9]{10,})"
)
_LAST, ROLE = (re.compile(f"(?i)final|last|latest{more}") for more in ("", f"|init|best|{_DATE}"))
_NUMBER, _ANY_NUMBER = re.compile("[0-9]{1,9}"), re.compile(r"[0-9]+(\.[0-9]+)?(e-?[0-9]+)?")
_THOUSANDS = re.compile(r"([0-9]{1,6}(\.[0-9]{1,3})?)k(?![a-z])")
# A number that counts something else, or that is a part of a decimal.
_OTHER_NUMBER = re.compile(
    rf"{_DATE}|[0-9]+\.[0-9]+(e-?[0-9]+)?|(?<![a-z])"
    r"(seed|run|trial|fold|rank|mod|p|v|wd|lr|acc|loss|frac|dim|heads)[_=-]?[0-9]+(\.[0-9]+)?(e-?[0-9]+)?"
)


def is_member(name: str) -> bool:
    """Say whether a file, by its path in the folder, is a checkpoint, their config or their log."""
    path = PurePosixPath(name)
    hidden = any(part.startswith((".", "__")) for part in path.parts)
    described = _CONFIG_FILE.fullmatch(path.name) or _LOG_FILE.fullmatch(path.name)
    return not hidden and (name.lower().endswith(ENDINGS) or described is not None)


def contents_of_files(
    sizes: Mapping[str, int], read: Callable[[str], bytes], megabytes: int, pickle_megabytes: int
) -> Contents:
    """Read the files of one run, given by their paths in its folder with their sizes in bytes."""
    if len(sizes) > MOST_STATES:
        raise GrokError(f"it holds {len(sizes):,} files, and the limit is {MOST_STATES:,}")
    container.require_within(unpacked := sum(sizes.values()), megabytes)
    found: dict[str, Contents] = {}
    failed: dict[str, GrokError] = {}
    config: list[Entry] = []
    series: dict[str, Series] = {}
    for name in sorted(sizes):
        try:
            file = io.BytesIO(read(name))
            if name.endswith(".json"):
                sections = sections_of({"file": _json_in(file, pickle_megabytes)})
                config += entries_in(sections) if _is_config(name) else []
                logs = logs_in(sections)
            else:
                if archive := container.open_zip(file, megabytes):
                    unpacked += max(container.unpacked_size(archive) - sizes[name], 0)
                if unpacked > megabytes * 10**6:
                    break
                saved = container.load(file, megabytes, pickle_megabytes)
                try:
                    contents = contents_of(saved)
                    # Each file may repeat the whole log so far, and only the longest is kept.
                    logs = contents.logs
                    found[name] = replace(contents, logs=Logs(single=logs.single))
                except NoWeightsError as error:
                    failed[name] = NoWeightsError(str(error))
                    logs = logs_in(sections_of(saved.content))
            for key, each in logs.series.items():
                if key not in series or len(each.values) > len(series[key].values):
                    series[key] = each
        except GrokError as error:
            failed[name] = GrokError(str(error))  # without the frames, which hold the file
        except OSError as error:
            failed[name] = GrokError(error.strerror or str(error))
    container.require_within(unpacked, megabytes, "unpacks to more")
    if not config and (broken := next(filter(_is_config, failed), None)):
        raise GrokError(f"its {broken[:80]} cannot be read: {failed[broken]}")
    if not found:
        causes = (f"{name[:80]}: {error}" for name, error in failed.items())
        raise GrokError(f"none of its files opens ({next(causes, 'it has no checkpoint')})")
    return _joined(found, failed, config, series)


def _is_config(name: str) -> bool:
    return _CONFIG_FILE.fullmatch(PurePosixPath(name).name) is not None


def _json_in(file: io.BytesIO, megabytes: int) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(file.read(megabytes * 10**6))
    raise GrokError(f"it is not valid JSON of at most {megabytes} MB")


def _joined(
    found: Mapping[str, Contents],
    failed: Mapping[str, GrokError],
    config: list[Entry],
    series: Mapping[str, Series],
) -> Contents:
    broken = {name: e for name, e in failed.items() if not isinstance(e, NoWeightsError)}
    named = steps_in_names([*found, *broken])
    sources = _files_by_step(found, named)
    states = {step: state for each in found.values() for step, state in each.history.items()}
    states |= {step: final for step, name in sources.items() if (final := found[name].final)}

    placed = set(sources.values())
    unplaced = [name for name, each in found.items() if name not in placed and each.final]
    # One that names an earlier step, or equals a state that has one, is only a stale copy.
    candidates = [
        name
        for name in unplaced
        if (each := found[name]).final_step is None or each.final_step >= max(states, default=0)
        if not any(each.final and each.final.equals(states[step]) for step in sorted(states)[:-1])
    ]
    stepless = [name for name in candidates if not (is_side_copy(name) or _NUMBER.search(name))]
    last = [name for name in candidates if len(found) == 1 or _LAST.search(name)][:1]
    last = last or (stepless if states and len(stepless) == 1 else [])
    unrelated = not named and len(found) > 1 and not all(map(ROLE.search, found))
    if unrelated or not (states or last):
        raise GrokError("the names of its files give no steps. Open one of its files")
    left_out = {name: "it adds no step of its own" for name in unplaced if name not in last}
    damaged = {}
    for name, error in broken.items():
        if name in named and named[name] not in states:
            damaged[named[name]] = f"{error} ({name[:80]})"
        else:
            left_out[name] = str(error)
    notes = [f"{name[:80]} is left out: {why}." for name, why in left_out.items()][:5]

    newest = found[last[0] if last else sources[max(sources)] if sources else next(iter(found))]
    by_row = series_by_row((step, found[sources[step]].logs.single) for step in sorted(sources))
    indices = (each.train_indices for each in found.values() if len(each.train_indices))
    return Contents(
        newest.final if last else None,
        newest.final_step,
        dict(sorted(states.items())),
        list(dict.fromkeys([*config, *(e for each in found.values() for e in each.config)])),
        Logs(by_row | dict(series), newest.logs.single),
        next(indices, torch.zeros(0)),
        [*newest.notes, *notes],
        damaged,
    )


def _files_by_step(found: Mapping[str, Contents], named: Mapping[str, int]) -> dict[int, str]:
    """Give each file its step: the one that it names inside, or else the one in its name."""
    inner = {
        name: each.final_step
        for name, each in found.items()
        if each.final_step is not None and (name in named or ROLE.search(name))
    }
    # An epoch in a file can be the same for several steps.
    steps = [inner[name] for name in inner if name in named]
    step_of = {**named, **inner} if len(set(steps)) == len(steps) else {**inner, **named}
    sources: dict[int, str] = {}
    for name in sorted(found, key=lambda name: (name not in named, is_side_copy(name))):
        if name in step_of and found[name].final is not None:
            other = sources.setdefault(step_of[name], name)
            if other != name and name in named and "init" not in name + other:
                raise GrokError(
                    f"{other[:80]} and {name[:80]} are both at step {step_of[name]:,}, so it is "
                    "not one run. Open one of its files"
                )
    return sources


def steps_in_names(names: list[str]) -> dict[str, int]:
    """Read steps from the largest group of names that differ only in numbers, such as `400.pth`."""
    plain = {
        name: _THOUSANDS.sub(lambda k: f"{float(k[1]) * 1000:.0f}", name.lower())
        for name in names
        if not name.endswith(".json")
    }
    groups: dict[str, list[str]] = {}
    for name, text in plain.items():
        if _NUMBER.search(_OTHER_NUMBER.sub("", text)):
            groups.setdefault(_ANY_NUMBER.sub("#", text), []).append(name)
    ranked = sorted(groups, key=lambda pattern: (-len(groups[pattern]), is_side_copy(pattern)))
    if not ranked or (len(ranked) > 1 and len(groups[ranked[0]]) == 1):
        return {}
    group = groups[ranked[0]]
    labelled = ([re.findall(label, plain[name])[-1:] for name in group] for label in _LABELS)
    rows = next(filter(all, labelled), None) or [
        _NUMBER.findall(_OTHER_NUMBER.sub("", plain[name])) for name in group
    ]
    # Of several numbers, the step is the last one that differs between the files.
    columns = list(zip(*rows, strict=False))
    column = next((each for each in reversed(columns) if len(set(each)) > 1), columns[-1])
    steps = dict(zip(group, map(int, column), strict=True))
    first = [name for name in names if "init" in PurePosixPath(name).name and name not in steps]
    return steps | dict.fromkeys(first[:1], 0)
