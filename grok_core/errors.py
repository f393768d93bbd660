"""The error that the library raises for input it cannot use."""

from collections.abc import Callable


class GrokError(ValueError):
    """Bad input. The message is one line, names the cause and is fit to show to a user."""


class NotAvailable(GrokError):
    """A measure that this network cannot give. The message is the reason, as a whole sentence."""


def attempt[**P, R](measure: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R | NotAvailable:
    """Return a measure's result, or the error that says why it is not available."""
    try:
        return measure(*args, **kwargs)
    except NotAvailable as error:
        return NotAvailable(str(error))  # without the frames, which hold the network


def if_available[**P, R](measure: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R | None:
    """Return a measure's result, or None if it is not available."""
    found = attempt(measure, *args, **kwargs)
    return None if isinstance(found, NotAvailable) else found


class NeedsArgument(GrokError):
    """Input that the caller can make usable with one more argument.

    The message names it as Python does. The command line and the pages show `cause`, and name the
    argument in their own terms. `value` is an example, or True for a switch.
    """

    def __init__(self, cause: str, argument: str, value: object) -> None:
        super().__init__(cause, argument, value)
        self.cause, self.argument, self.value = cause, argument, value

    def __str__(self) -> str:
        return f"{self.cause} Pass {self.argument}={self.value!r}."


def one_line(error: object) -> str:
    """Return another library's message on one line, cut short and without its full stop."""
    return " ".join(str(error).split())[:300].rstrip(".")
