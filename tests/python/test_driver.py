"""Streams and contexts, as the stand-in driver of tests/driver/ sees them. Each case runs in a process of its own."""

import ctypes
import itertools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import attnjit

STAND_IN = Path(__file__).parents[2] / "build/tests/stand-in/libcuda.so.1"
SPEC = attnjit.Spec(heads=2, head_dim=16, dtype="f16")


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


def framework(work_stream):
    """A type of float tensors on GPU 0 that has DLPack's C interface."""
    addresses = itertools.count(1 << 20, 1 << 20)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(DLTensor))
    def describe(tensor, out):
        out[0] = tensor.view
        return 0

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_uint64))
    def tell_stream(device_type, device_id, out):
        out[0] = work_stream
        return 0

    make_capsule = ctypes.pythonapi.PyCapsule_New
    make_capsule.restype = ctypes.py_object

    class Tensor:
        functions, name = (describe, tell_stream), b"dlpack_exchange_api"
        api = (ctypes.c_void_p * 7)(1, 0, 0, 0, 0, *(ctypes.cast(each, ctypes.c_void_p) for each in functions))
        __dlpack_c_exchange_api__ = make_capsule(api, name, None)

        def __init__(self, bits, *shape):
            self.view = DLTensor(next(addresses), 2, 0, len(shape), 2, bits, 1, (ctypes.c_int64 * len(shape))(*shape))

    return Tensor


def log_of_a_merge(capability=80, part_stream=0, out_stream=None, stream=None, context=None, device=None, **options):
    os.environ["STAND_IN_CAPABILITY"] = str(capability)
    driver = ctypes.CDLL(str(STAND_IN))
    driver.stand_in_take_log.restype = ctypes.c_char_p
    if context:
        driver.stand_in_enter_context(*context)
    planner = attnjit.Planner(device, **options)
    merger = planner.load(planner.plan(SPEC, "merge"))
    driver.stand_in_take_log()
    part = framework(part_stream)
    out = part if out_stream is None else framework(out_stream)
    merger.merge([(part(16, 1, 2, 16), part(32, 1, 2))], out=out(16, 1, 2, 16), stream=stream)
    return driver.stand_in_take_log().decode().splitlines()


@pytest.mark.parametrize(
    ("case", "log"),
    [
        ({"part_stream": 5}, ["launch merge in primary0 on 5"]),
        ({"part_stream": 5, "stream": 5}, ["launch merge in primary0 on 5"]),
        ({"part_stream": 5, "stream": 6}, ["order 6 after 5", "launch merge in primary0 on 6"]),
        ({"part_stream": 5, "out_stream": 7}, ["order 5 after 7", "launch merge in primary0 on 5"]),
        ({"device": 0, "context": (b"green", 0)}, ["launch merge in green on 0"]),
        ({"device": 0, "context": (b"elsewhere", 1)}, ["launch merge in primary0 on 0"]),
        ({"capability": 110}, ["launch merge in primary0 on 0 early"]),
        ({"capability": 90, "dependent_launch": False}, ["launch merge in primary0 on 0"]),
    ],
)
def test_where_a_launch_goes(case, log):
    if not STAND_IN.exists():
        pytest.skip("`scripts/build stand_in_driver` has not been run")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        assert process.submit(log_of_a_merge, **case).result() == log
