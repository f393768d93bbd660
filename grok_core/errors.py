"""The one error that the library raises for input it cannot use."""

from numbers import Integral


class GrokError(ValueError):
    """Bad input. The message is one line, names the cause and is fit to show to a user."""


def require_whole_number(name: str, value: object, lowest: int, highest: int) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (whole and lowest <= int(value) <= highest):  # type: ignore[call-overload]
        raise GrokError(
            f"{name} must be a whole number from {lowest:,} to {highest:,}, not {value!r}."
        )
