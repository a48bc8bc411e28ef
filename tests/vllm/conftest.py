"""Real vLLM, on a GPU if there is one and otherwise on the emulator. The environment must be set before it loads."""

import os
import sys
from pathlib import Path

import pytest
import torch

import attnjit

plugins = str(Path(__file__).with_name("plugins"))
sys.path.insert(0, plugins)
os.environ.update(
    PYTHONPATH=os.pathsep.join([plugins, *filter(None, [os.environ.get("PYTHONPATH")])]),
    VLLM_ENABLE_V1_MULTIPROCESSING="0",
    VLLM_ALLOW_INSECURE_SERIALIZATION="1",  # For `apply_model` in workers.
    VLLM_LOGGING_LEVEL=os.environ.get("VLLM_LOGGING_LEVEL", "ERROR"),
    VLLM_WORKER_MULTIPROC_METHOD="spawn",
    VLLM_NO_USAGE_STATS="1",
    VLLM_USE_FLASHINFER_SAMPLER="0",
    VLLM_USE_DEEP_GEMM="0",
    VLLM_HOST_IP="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo",
    NCCL_SOCKET_IFNAME="lo",
)
if not torch.cuda.device_count():
    os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="", VLLM_CPU_OMP_THREADS_BIND="nobind")


@pytest.fixture
def calls(monkeypatch):
    """The names of the operations that attnjit is asked for, in order."""
    names = []

    def record(name):
        method = getattr(attnjit.Dispatch, name)
        monkeypatch.setattr(attnjit.Dispatch, name, lambda *a, **k: names.append(name) or method(*a, **k))

    for name in ("schedule", "run", "merge", "append", "mla_append", "mla_gather"):
        record(name)
    return names


@pytest.fixture
def loads(monkeypatch):
    """The spec and operation of each load that has finished."""
    finished, load = [], attnjit.Planner.load

    def recorded(planner, spec, operation=None):
        dispatch = load(planner, spec, operation)
        finished.append((dispatch.spec, dispatch.operation))
        return dispatch

    monkeypatch.setattr(attnjit.Planner, "load", recorded)
    return finished
