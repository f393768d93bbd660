"""Checking a device, and the processor's settings for fast arithmetic."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from grok_core.errors import GrokError


def require_device(name: str) -> None:
    try:
        torch.ones(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError, NotImplementedError, TypeError) as error:
        raise GrokError(f"The device {name!r} is not available here. Try cpu.") from error


@contextmanager
def tuned_cpu() -> Iterator[None]:
    """Two settings that change speed and no result. Enter before this thread first uses torch."""
    # Once glibc has freed a block this large, it reuses smaller ones and maps no fresh pages.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    # Decay drives unused weights below 1e-38, where arithmetic is many times slower.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
