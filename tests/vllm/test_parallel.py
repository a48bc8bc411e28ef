"""Two workers, each in a process of its own."""

import models
import pytest
import torch
from engines import check

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="needs two GPUs, or none")


def test_tensor_parallel(tmp_path):
    check(tmp_path, models.llama(tmp_path), tensor_parallel_size=2)


def test_context_parallel(tmp_path):
    options = {"tensor_parallel_size": 2, "decode_context_parallel_size": 2, "cp_kv_cache_interleave_size": 4}
    check(tmp_path, models.llama(tmp_path, num_key_value_heads=1), **options)


def test_context_parallel_mla(tmp_path):
    check(tmp_path, models.deepseek(tmp_path), tensor_parallel_size=2, decode_context_parallel_size=2)
