"""One of two ranks on loopback: training on half a batch each must equal training on all of it."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

import hyperstrip as hs


def build():
    torch.manual_seed(0)
    cones = [
        hs.Cone(inplace=True),
        hs.ParabolicCone(),
        hs.ParameterizedCone(freeze="beta"),
        hs.ParameterizedCone(33, alpha=1.5),
    ]
    return nn.Sequential(*(layer for cone in cones for layer in (nn.Linear(33, 33), cone)))


def train(model, x):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(2):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    return model


def check(rank):
    x = torch.randn(4096, 33, generator=torch.Generator().manual_seed(1))
    expected = train(build(), x)(x)
    assert not torch.allclose(expected, build()(x), atol=1e-2)
    for wrapped in (
        nn.parallel.DistributedDataParallel(build()),
        fully_shard(build(), mesh=init_device_mesh("cpu", (2,))),
        FullyShardedDataParallel(build(), device_id=torch.device("cpu"), use_orig_params=True),
    ):
        torch.testing.assert_close(train(wrapped, x.chunk(2)[rank])(x), expected)


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    rank, store = int(sys.argv[1]), sys.argv[2]
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    check(rank)
    dist.barrier()
    dist.destroy_process_group()
