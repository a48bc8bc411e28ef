"""Each error is also the built-in exception that a Python programmer would expect."""


class Error(Exception):
    """The base of all of attnjit's errors."""


class SpecError(Error, ValueError):
    """A spec or model config is malformed, out of range or contradictory."""


class ArgumentError(Error, ValueError):
    """A tensor, batch or option does not fit the call."""


class UnsupportedError(Error, NotImplementedError):
    """The request is well formed, but attnjit cannot serve it."""


class CompileError(Error, RuntimeError):
    """There is no compiler, or it rejected a kernel."""


class DeviceError(Error, RuntimeError):
    """There is no driver or GPU, or a driver call or kernel failed."""


class FileError(Error, OSError):
    """A file is missing, or could not be written."""


class MissingFileError(FileError, FileNotFoundError):
    """There is no such file."""


class OutOfPagesError(Error, MemoryError):
    """A PagedCache has too few free pages or request slots."""
