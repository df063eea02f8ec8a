"""Stand-ins for the names of another engine's API that Tercel has nothing for. They exist, and raise when called."""

from collections.abc import Callable
from typing import Any, NoReturn

import tercel


def refusing_function(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise tercel.UnsupportedError(f"{name} is not supported: {reason}")

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Not supported: {reason}."
    return refuse


def refusing_class(name: str, reason: str) -> Any:
    """It serves in annotations and for `isinstance`."""
    refuse = refusing_function(name, reason)
    return type(name, (), {"__init__": refuse, "__doc__": refuse.__doc__})
