"""Starts vLLM, and compares what it generates with transformers in fp32."""

import contextlib
import copy
import gc
import random

import torch
import transformers
from vllm import LLM, SamplingParams
from vllm.config import model as model_config
from vllm.distributed import cleanup_dist_env_and_memory
from vllm.model_executor.models import registry

# vLLM inspects each new architecture in a process of its own, which would import vLLM again for every test.
registry._run_in_subprocess = lambda inspect: inspect()
# Real Gemmas overflow f16. Tiny ones do not, and bf16 is too coarse to show one missing key.
model_config._FLOAT16_NOT_SUPPORTED_MODELS.clear()

ON_GPU = torch.cuda.device_count() > 0
TOLERANCE = 0.02  # Of a logprob, in f16. One missing key costs 0.1 or more.
VOCABULARY = 128

# Models share these sizes where they can, and so share kernels.
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 2048,
    "initializer_range": 0.1,  # Smaller weights would make attention irrelevant.
    "tie_word_embeddings": False,
}

# Prompts come in chunks of 24 tokens, beside running decodes. On a GPU each step replays a full graph.
FULL_GRAPHS = {"mode": 0, "cudagraph_mode": "FULL", "cudagraph_capture_sizes": [1, 4, 16, 24]}
OPTIONS = {
    "attention_backend": "ATTNJIT",
    "dtype": "float16",
    "skip_tokenizer_init": True,
    "max_model_len": 128,
    "max_num_seqs": 4,
    "max_num_batched_tokens": 24,
    "block_size": 16,
    "kv_cache_memory_bytes": 4 << 20,
    "gpu_memory_utilization": 0.01,
    "enforce_eager": not ON_GPU,
    "compilation_config": FULL_GRAPHS if ON_GPU else {"custom_ops": ["none"]},
    "kernel_config": dict.fromkeys(("enable_jit_warmup", "enable_cutedsl_warmup", "enable_flashinfer_autotune"), False),
}


def save_random(config, folder, kind=transformers.AutoModelForCausalLM, adjust=None):
    """Saves and returns a model in fp32, with weights that f16 holds exactly."""
    torch.manual_seed(0)
    model = kind.from_config(config, attn_implementation="eager")
    with torch.no_grad():
        if adjust:
            adjust(model)
        for weight in model.parameters():
            weight.copy_(weight.half())
    model.save_pretrained(folder)
    return model.eval()


@contextlib.contextmanager
def serving(model, **options):
    llm = None
    try:
        llm = LLM(str(model), **copy.deepcopy(OPTIONS) | options)
        yield llm
    finally:
        if llm:
            llm.llm_engine.engine_core.shutdown()
        del llm
        gc.collect()
        cleanup_dist_env_and_memory()


def random_prompts(*lengths, seed=0):
    numbers = random.Random(seed)
    return [{"prompt_token_ids": numbers.choices(range(10, VOCABULARY), k=length)} for length in lengths]


def generate(llm, prompts, tokens=4):
    sampling = SamplingParams(temperature=0, max_tokens=tokens, logprobs=5, ignore_eos=True, detokenize=False)
    return llm.generate(prompts, sampling, use_tqdm=False)


@torch.no_grad()
def expected_logprobs(reference, prompt, generated, **inputs):
    """`[len(generated), vocabulary]`"""
    return reference(torch.tensor([[*prompt, *generated]]), **inputs).logits[0, len(prompt) - 1 : -1].log_softmax(-1)


def largest_error(results, reference, **inputs):
    """Over the five likeliest tokens of every step."""
    errors = []
    for result in results:
        output = result.outputs[0]
        steps = expected_logprobs(reference, result.prompt_token_ids, output.token_ids, **inputs)
        for expected, step in zip(steps, output.logprobs, strict=True):
            errors += [expected[token] - got.logprob for token, got in step.items()]
    error = torch.stack(errors).abs().max().item()
    print(f"largest error of {len(errors)} logprobs: {error:.4f}")
    return error


def check(folder, reference, lengths=(3, 41, 18), **options):
    with serving(folder, **options) as llm:
        assert largest_error(generate(llm, random_prompts(*lengths)), reference) < TOLERANCE
