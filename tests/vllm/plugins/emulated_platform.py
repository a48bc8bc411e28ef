"""vLLM's CUDA build on a machine with no GPU: its GPU model runner in Triton's interpreter, and attnjit emulated.

vLLM loads this in each of its processes, so workers get the emulator and the planted fault too.
"""

import contextlib
import os

import attnjit

_for_good = contextlib.ExitStack()


def choose():
    if os.environ.get("ATTNJIT_TEST_PLANT"):
        plant_off_by_one()
    if not os.environ.get("TRITON_INTERPRET"):
        return None
    _for_good.enter_context(attnjit.emulated())
    return "cpu_platform.Platform"


def plant_off_by_one():
    """Every paged request loses its last key, and so does the last contiguous one. Each test must then fail."""
    schedule = attnjit.Dispatch.schedule

    def one_short(self, batch, *args):
        batch = dict(batch)
        if "kv_lens" in batch:
            batch["kv_lens"] = (batch["kv_lens"] - 1).clamp(min=0)
        else:
            batch["kv_indptr"] = batch["kv_indptr"].clone()
            batch["kv_indptr"][-1] -= 1
        return schedule(self, batch, *args)

    if schedule.__name__ == "schedule":
        attnjit.Dispatch.schedule = one_short
