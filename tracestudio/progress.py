"""How long work reports its progress and learns that it is cancelled."""

from collections.abc import Callable

# Called often with what is being done and the fraction done, or None if that is unknown. It may raise `Cancelled`.
Progress = Callable[[str, float | None], None]


def silent(activity: str, fraction: float | None) -> None:
    """The default `Progress`."""
