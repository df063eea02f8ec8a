"""What the engine raises. Each is also the built-in exception that a caller would expect."""

from typing import ClassVar


class Error(RuntimeError):
    """Every refusal is one of these. Raised as itself, it is a fault in Tercel."""

    kind: ClassVar[str] = "internal"


class FileError(OSError, Error):
    """A file is missing or cannot be read."""

    kind = "file"


class InvalidModelError(Error, ValueError):
    """The model is damaged, or inconsistent with these input shapes."""

    kind = "invalid_model"


class UnsupportedError(Error, NotImplementedError):
    """The model needs something that Tercel or the chosen backends lack."""

    kind = "unsupported"


class InvalidArgumentError(Error, ValueError):
    """An option or an array is wrong."""

    kind = "invalid_argument"


class MemoryLimitError(Error, MemoryError):
    """The run would pass `memory_limit`."""

    kind = "memory_limit"


class TimeLimitError(TimeoutError, Error):
    """The run has passed `time_limit_ms`, or its `Stop` was requested."""

    kind = "cancelled"


class DeviceError(Error):
    """A GPU or its driver is missing, lacks the memory, or cannot build a program."""

    kind = "device"


# Tracebacks and pickles give the public name.
for _class in (Error, *Error.__subclasses__()):
    _class.__module__ = "tercel"
