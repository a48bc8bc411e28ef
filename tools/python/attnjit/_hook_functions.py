"""Python functions as `score_mod` and `mask_mod`: replaces them by CUDA text, with its tensors and scalars.

A function's numbers start as constants of the kernel. One that is seen to change, such as the offset of a decoding
step, becomes a scalar, so that later values compile nothing.
"""

from __future__ import annotations

from typing import Any

import torch

from . import _hook_compile
from ._hook_tape import Tape
from ._hook_text import Steps, number_name, tensor_name, write

_READ_AS = {torch.float64: torch.float32, torch.int16: torch.int32}
_READ_AS |= dict.fromkeys((torch.float8_e4m3fn, torch.float8_e5m2), torch.float32)

_seen: dict[Steps, tuple[list[float], list[float | None]]] = {}  # The first numbers, and those that never changed.


def as_text(options: dict[str, Any], device: torch.device, counts_from_first_query: bool = False) -> dict[str, Any]:
    """The options of `attention` with no function in them. A function's query is `q_pos`, or else `q_index`."""
    tape = Tape(device)
    query = "q_index" if counts_from_first_query else "q_pos"
    site = [tape.add(("input", name, torch.int32, name != "q_pos")) for name in ("request", "head", query, "kv_pos")]
    arguments = {"score_mod": [tape.add(("input", "score", torch.float32, False)), *site], "mask_mod": site}
    is_compiling, ends = torch.compiler.is_dynamo_compiling(), []
    for name, inputs in arguments.items():
        if callable(options.get(name)):
            result = _hook_compile.call(tape, options[name], inputs) if is_compiling else options[name](*inputs)
            ends.append((name, tape.place_of(result)))

    steps, numbers = tuple(tape.steps), tape.numbers
    if is_compiling:
        texts, tensors, scalars = _hook_compile.write_hooks(steps, tuple(ends), numbers)
    else:
        texts, tensors, scalars = write(steps, tuple(ends), _constants(steps, numbers))
    captured = {tensor_name(slot): _fit(tape.tensors[slot], device) for slot in tensors}
    changing = {number_name(slot): numbers[slot] for slot in scalars}
    given = {
        "tensors": {**(options.get("tensors") or {}), **captured},
        "scalars": {**(options.get("scalars") or {}), **changing},
    }
    return {**options, **dict(texts), **given}


def _fit(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    if tensor.device == device and tensor.dtype not in _READ_AS:
        return tensor
    return tensor.to(device, _READ_AS.get(tensor.dtype, tensor.dtype))


def _constants(steps: Steps, numbers: list[float]) -> tuple[float | None, ...]:
    first, steady = _seen.setdefault(steps, (numbers, list(numbers)))
    if numbers == first:
        return tuple(numbers)
    steady[:] = [number if number == known else None for number, known in zip(numbers, steady, strict=True)]
    return tuple(n if isinstance(n, int) and abs(n) >= 2**31 else kept for n, kept in zip(numbers, steady, strict=True))
