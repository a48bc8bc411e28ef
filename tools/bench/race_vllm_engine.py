"""One contestant of race_vllm.py: this process's vLLM engine, and what is timed on it. Times are in seconds."""

import contextlib
import os
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from unittest import mock

LLAMA_3_8B = {
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
}
OPTIONS = {
    "load_format": "dummy",
    "skip_tokenizer_init": True,
    "dtype": "bfloat16",
    "block_size": 16,
    "max_model_len": 33000,
    "max_num_seqs": 128,
    "max_num_batched_tokens": 8192,
    "enable_prefix_caching": True,
    "gpu_memory_utilization": 0.01,  # Only checked against what is free.
}
CACHE_BYTES = 18 << 30  # In bf16. An fp8 cache gets as many tokens.

Prompts = list[dict[str, list[int]]]
_llm: Any = None


def start(backend: str, options: dict[str, Any]) -> None:
    global _llm
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    import transformers
    import vllm

    with tempfile.TemporaryDirectory() as folder:
        transformers.LlamaConfig(**LLAMA_3_8B).save_pretrained(folder)
        cache = {"kv_cache_memory_bytes": CACHE_BYTES // (2 if "fp8" in options["kv_cache_dtype"] else 1)}
        _llm = vllm.LLM(folder, attention_backend=backend, **OPTIONS | cache | options)
    _llm.apply_model(_randomise)
    _timed(_prompts(random.Random(), [9000] + [20] * 127), 4)


def _randomise(model: Any) -> None:
    """With vLLM's tiny dummy weights, K and V would be nearly zero, and the GPU would draw less power than in use."""
    import torch

    torch.manual_seed(0)
    for _, weight in sorted(model.named_parameters()):
        if weight.ndim == 2:
            weight.data.normal_(0, 0.01)
        else:
            weight.data.fill_(1)


def _prompts(numbers: random.Random, lengths: Sequence[int]) -> Prompts:
    return [{"prompt_token_ids": numbers.choices(range(1000), k=length)} for length in lengths]


def _timed(prompts: Prompts, tokens: int) -> float:
    import vllm

    sampling = vllm.SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True, detokenize=False)
    begin = time.perf_counter()
    _llm.generate(prompts, sampling, use_tqdm=False)
    return time.perf_counter() - begin


def first_token(prompts: Prompts) -> float:
    return _timed(prompts, 1)


def decode_step(prompts: Prompts) -> float:
    """The prefix cache holds the prompts, and a shorter run takes away what is left of their cost."""
    _timed(prompts, 1)
    few = min(_timed(prompts, 4) for _ in range(2))
    return (_timed(prompts, 4 + 64) - few) / 64


def shared_decode_step(prompts: Prompts) -> float:
    """The first prompt goes in front of each of the others, and the prefix cache gives them all its pages."""
    shared, *owns = (prompt["prompt_token_ids"] for prompt in prompts)
    _timed(prompts[:1], 1)
    return decode_step([{"prompt_token_ids": shared + own} for own in owns])


def host_time(prompts: Prompts, tokens: int) -> float:
    """What the host spends in the back end, for each step: building its metadata, cache writes and attention."""
    layer = next(iter(_llm.llm_engine.vllm_config.compilation_config.static_forward_context.values()))
    spent: dict[str, list[float]] = {"build": [], "do_kv_cache_update": [], "forward": []}

    def clocked(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            begin = time.perf_counter()
            result = method(*args, **kwargs)
            spent[name].append(time.perf_counter() - begin)
            return result

        return call

    with contextlib.ExitStack() as patches:
        for name in spent:
            owner = layer.attn_backend.get_builder_cls() if name == "build" else type(layer.impl)
            patches.enter_context(mock.patch.object(owner, name, clocked(name, getattr(owner, name))))
        for prompt in prompts:
            _timed([prompt], tokens)
    return sum(map(sum, spent.values())) / len(spent["build"])


MEASURES: dict[str, tuple[Callable[[Prompts], float], list[int]]] = {
    "first token, 128": (first_token, [128]),
    "first token, 8k": (first_token, [8192]),
    "first token, 32k": (first_token, [32768]),
    "first token, 32 x 1280": (first_token, [1280] * 32),
    "decode step, 1 x 32k": (decode_step, [32768]),
    "decode step, 32 x 1280": (decode_step, [1280] * 32),
    "decode step, 128 x 256": (decode_step, [256] * 128),
    "decode step, 64 x 256 after a shared 8k": (shared_decode_step, [8192] + [256] * 64),
    # The short requests come first, and decode beside the chunks of the long ones.
    "mixed load": (partial(_timed, tokens=64), [256] * 48 + [32768, 16384, 32768, 8192, 32768]),
    "host time, prefill step": (partial(host_time, tokens=1), [128] * 8),
    "host time, decode step": (partial(host_time, tokens=64), [1]),
}


def measure(name: str, seed: int) -> float:
    """The prefix cache starts empty, and random prompts share no page by chance."""
    method, lengths = MEASURES[name]
    _llm.reset_prefix_cache()
    return method(_prompts(random.Random(seed), lengths))
