"""What the app and the command line set for their whole process. The library sets nothing."""

import os


def shorten_thread_spinning() -> None:
    """Make torch's helper threads sleep soon after an operation. Call it before torch is imported.

    By default they spin for 10 ms, on a core that a page or the browser needs. A thirtieth of that
    still bridges the gaps within a training step.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
