"""Attention kernels generated for one layer at a time. `import attnjit.transformers` adds a Hugging Face back end."""

import importlib

from . import _core
from ._arguments import Batch, Capacity, MlaTokens, Tensor
from ._dispatch import Dispatch, Schedule
from ._errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    FileError,
    OutOfPagesError,
    SpecError,
    UnsupportedError,
)
from ._functional import attention, merge
from ._paged_cache import PagedCache
from ._planner import Plan, Planner, emulated
from ._reference import reference
from ._spec import Spec

__version__ = _core.version()

__all__ = [
    "ArgumentError",
    "Batch",
    "Capacity",
    "CompileError",
    "DeviceError",
    "Dispatch",
    "Error",
    "FileError",
    "MlaTokens",
    "OutOfPagesError",
    "PagedCache",
    "Plan",
    "Planner",
    "Schedule",
    "Spec",
    "SpecError",
    "Tensor",
    "UnsupportedError",
    "attention",
    "emulated",
    "merge",
    "reference",
]


def __getattr__(name: str) -> object:
    """`attnjit.compat` imports torch, so it waits until it is asked for."""
    if name != "compat":
        raise AttributeError(f"module 'attnjit' has no attribute {name!r}")
    return importlib.import_module("attnjit.compat")
