"""JSON files that carry a `format_version`. Every stored format is read and written here."""

import json
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from grok_core.errors import GrokError
from grok_core.storage.files import write_atomically

_adapter: Any = cache(TypeAdapter)


class MissingFile(GrokError):
    """There is no such file."""


class DamagedFile(GrokError):
    """The file can be read, but no release wrote it like this."""


def read_json[T](path: Path, kind: type[T], versions: Collection[int]) -> T:
    """Read a file of one of these versions as a dataclass.

    An error's message completes "... cannot be opened: ".
    """
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except FileNotFoundError, NotADirectoryError:
        raise MissingFile(f"it has no {path.name}") from None
    except OSError as error:
        raise GrokError(f"{path.name} cannot be read ({error.strerror})") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedFile(f"{path.name} is damaged: it is no JSON with a format_version") from error
    if version not in list(versions):
        raise GrokError(
            f"{path.name} has format version {version!r}, "
            f"and this release reads up to {max(versions)}"
        )
    try:
        return _adapter(kind).validate_python(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        raise DamagedFile(f"{path.name} is damaged{place and f' at {place}'}: {cause}") from error


def json_bytes(version: int, fields: Mapping[str, Any], indent: int | None = 1) -> bytes:
    """Return the content of a file of this version."""
    return (json.dumps({"format_version": version, **fields}, indent=indent) + "\n").encode()


def write_json(path: Path, version: int, fields: Mapping[str, Any], indent: int | None = 1) -> None:
    """Write a file of this version in one step."""
    write_atomically(path, json_bytes(version, fields, indent))
