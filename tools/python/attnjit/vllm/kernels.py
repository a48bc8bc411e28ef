"""Loads kernels in the background, so that those of all layers compile side by side."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from attnjit import Dispatch, Planner, Spec

from .forms import Form, spec_of

_log = logging.getLogger("vllm.attnjit")  # Under this name it follows vLLM's level and format.
_loading: dict[tuple[Spec, str, torch.device], Future[Dispatch]] = {}
_compilers = threading.Semaphore(8)  # Bounds their memory, where each of many layers has a spec of its own.


def _load(planner: Planner, spec: Spec, operation: str) -> Dispatch:
    with _compilers:
        return planner.load(spec, operation)


class LayerKernels:
    """The kernels of one layer, by form."""

    def __init__(self, keys: Mapping[str, Any], window: int | None = None) -> None:
        self.keys = dict(keys)
        self._window = window
        self._loads: dict[Form, Future[Dispatch]] = {}

    def start_loading(self, form: Form, device: torch.device) -> Future[Dispatch]:
        spec = spec_of(self.keys, self._window if form.operation == "attention" else None, form)
        wanted = (spec, form.operation, device)
        if wanted not in _loading:
            thread = ThreadPoolExecutor(1)
            _loading[wanted] = thread.submit(_load, Planner(device), spec, form.operation)
            thread.shutdown(wait=False)
        return self._loads.setdefault(form, _loading[wanted])

    def get(self, form: Form, device: torch.device) -> Dispatch:
        return (self._loads.get(form) or self.start_loading(form, device)).result()


def finish_loading() -> None:
    """Waits for every kernel. All failures are told, since each names a kernel that a bundle lacks."""
    if not _loading:
        return
    begin, loads = time.perf_counter(), list(_loading.values())
    _loading.clear()
    if errors := [error for load in loads if (error := load.exception())]:
        for error in errors[1:]:
            _log.error("%s", error)
        raise errors[0]
    _log.info("Waited %.2f s for attnjit to load %d kernels", time.perf_counter() - begin, len(loads))
