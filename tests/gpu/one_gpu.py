"""Lets several ranks share one GPU, as if each had a host of its own."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist

DEVICE = torch.device(os.environ["DEVICE"], 0)
IS_GPU = DEVICE.type == "cuda"


def join_group():
    # NCCL refuses two ranks with the same GPU and the same host. Between hosts it uses sockets.
    os.environ["NCCL_HOSTID"] = f"host-{os.environ['RANK']}"
    os.environ |= {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket"}
    if IS_GPU:
        torch.cuda.set_device(DEVICE)
    timeout = timedelta(seconds=int(os.environ.get("TIMEOUT", 600)))
    dist.init_process_group("nccl" if IS_GPU else "gloo", timeout=timeout)
