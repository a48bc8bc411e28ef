"""What the two sharding examples share: joining the process group, and gathering a tensor from every rank."""

import contextlib
from collections.abc import Iterator

import torch
import torch.distributed as dist

import attnjit


@contextlib.contextmanager
def process_group() -> Iterator[torch.device]:
    """Gives each rank its device. With too few GPUs the ranks share them, and with none they use the emulator."""
    gpus = torch.cuda.device_count()
    dist.init_process_group("cpu:gloo,cuda:nccl" if gpus > 1 else "gloo")
    try:
        if gpus > 0:
            torch.cuda.set_device(dist.get_rank() % gpus)
        with contextlib.nullcontext() if gpus > 0 else attnjit.emulated():
            yield torch.device("cuda" if gpus > 0 else "cpu")
    finally:
        dist.destroy_process_group()


def all_gather(tensor: torch.Tensor) -> list[torch.Tensor]:
    sent = tensor if torch.cuda.device_count() >= dist.get_world_size() else tensor.cpu()  # NCCL wants a GPU each.
    parts = [torch.empty_like(sent) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, sent)
    return [part.to(tensor.device) for part in parts]
