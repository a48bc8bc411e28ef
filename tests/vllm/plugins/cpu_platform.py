"""vLLM's CPU platform, less the compiled code that its CUDA build lacks, and choosing back ends as CUDA's does."""

import torch
from triton.runtime.interpreter import InterpretedFunction
from vllm.platforms.cpu import CpuPlatform
from vllm.platforms.interface import DeviceCapability

InterpretedFunction.constexprs = ()  # vLLM's join of context shards asks a kernel for these.


def gather_cache(cache, out, block_table, offsets, requests, starts):
    for request in range(requests):
        rows, first = out[offsets[request] : offsets[request + 1]], starts[request]
        rows.copy_(cache[block_table[request]].flatten(0, 1)[first : first + len(rows)])


class Platform(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        torch.ops._C.init_cpu_memory_env = lambda nodes: None
        torch.ops._C_cache_ops.cp_gather_cache = gather_cache

    @classmethod
    def check_and_update_config(cls, vllm_config):
        """The CPU's own would turn off chunked prefill and prefix caching for MLA."""
        vllm_config.parallel_config.worker_cls = "vllm.v1.worker.cpu_worker.CPUWorker"
        vllm_config.scheduler_config.async_scheduling = False
        if vllm_config.model_config and vllm_config.model_config.is_mm_prefix_lm:  # As on CUDA, no image is cut in two.
            vllm_config.scheduler_config.disable_chunked_mm_input = True

    @classmethod
    def uses_standalone_cpu_model_runner(cls):
        return False

    @classmethod
    def get_device_communicator_cls(cls):
        return "vllm.distributed.device_communicators.base_device_communicator.DeviceCommunicatorBase"

    @classmethod
    def get_attn_backend_cls(cls, selected_backend, attn_selector_config, num_heads=None):
        backend = selected_backend.get_class()
        asked = attn_selector_config._asdict()
        if reasons := backend.validate_configuration(device_capability=DeviceCapability(9, 0), **asked):
            raise ValueError(f"Selected backend {selected_backend} is not valid. Reason: {reasons}")
        return ".".join(backend.full_cls_name())
