"""What happens before the first request: registration, refusals and loading."""

import subprocess
import sys
import threading

import models
import pytest
import torch
from engines import generate, random_prompts, serving
from vllm.platforms.interface import DeviceCapability

import attnjit
from attnjit.vllm.backend import Backend

ASKED = {
    "head_size": 128,
    "dtype": torch.bfloat16,
    "kv_cache_dtype": "auto",
    "block_size": 16,
    "device_capability": DeviceCapability(9, 0),
    "attn_type": "decoder",
    **dict.fromkeys(("use_mla", "has_sink", "use_sparse", "use_mm_prefix", "use_per_head_quant_scales"), False),
}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"head_size": 100}, "multiple of 8"),
        ({"head_size": 576}, "shared_kv"),
        ({"head_size": 72, "kv_cache_dtype": "fp8"}, "multiple of 16"),
        ({"dtype": torch.float32}, "dtype not supported"),
        ({"kv_cache_dtype": "float16"}, "kv_dtype"),
        ({"kv_cache_dtype": "int4_per_token_head"}, "kv_cache_dtype not supported"),
        ({"head_size": 576, "use_mla": True, "kv_cache_dtype": "fp8_ds_mla"}, "only for sparse MLA"),
        ({"head_size": 576, "use_mla": True, "kv_cache_dtype": "fp8_per_token_head"}, "not served for MLA"),
        ({"device_capability": DeviceCapability(7, 5)}, "compute capability"),
        ({"head_size": 576, "use_mla": True, "use_sparse": True, "use_dcp": True}, "without context parallelism"),
        ({"head_size": 576, "use_mla": True, "use_pcp": True}, "PCP"),
        ({"use_rswa": True}, "R-SWA"),
        ({"use_mm_prefix": True, "use_dcp": True}, "images"),
        ({"use_batch_invariant": True, "use_dcp": True}, "batch invariance"),
    ],
)
def test_what_is_not_served_is_refused_with_its_reason(changes, reason):
    assert Backend.validate_configuration(**ASKED) == []
    assert reason in " ".join(Backend.validate_configuration(**ASKED | changes))


def test_the_flag_parses_and_importing_leaves_cuda_alone():
    program = """
import attnjit.vllm.backend, torch, vllm
from vllm.utils.argparse_utils import FlexibleArgumentParser
flags = vllm.AsyncEngineArgs.add_cli_args(FlexibleArgumentParser()).parse_args(["--attention-backend", "ATTNJIT"])
chosen = vllm.config.AttentionConfig(backend=flags.attention_backend).backend
assert chosen.get_class() is attnjit.vllm.backend.Backend
assert not torch.cuda.is_initialized()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_all_kinds_of_layer_load_at_once_and_before_any_request(tmp_path, monkeypatch, loads):
    models.gemma2(tmp_path)
    together, load = threading.Barrier(3), attnjit.Planner.load

    def load_with_the_others(*args):
        together.wait(timeout=30)
        return load(*args)

    monkeypatch.setattr(attnjit.Planner, "load", load_with_the_others)
    with serving(tmp_path) as llm:
        assert sorted(operation for _, operation in loads) == ["append", "attention", "attention"]
        generate(llm, random_prompts(3, 30), tokens=2)
        assert len(loads) == 3
