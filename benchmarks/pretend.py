"""Any `pillars` command on the pretend CUDA device: `python -m benchmarks.pretend train ...`."""

import runpy
import sys

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from benchmarks.peers import DATA

TOOLS = DATA.parent / "gpu"
_PRODUCTS = ("convolution", "convolution_backward", "mm", "addmm")


class ProductsInFp32(TorchDispatchMode):
    """Beneath the device, so it changes no count. A CPU without bf16 takes minutes over them."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__ not in _PRODUCTS or args[0].dtype != torch.bfloat16:
            return func(*args, **kwargs or {})
        wide = func(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs or {})
        return tree_map_only(torch.Tensor, torch.Tensor.bfloat16, wide)


if __name__ == "__main__":
    sys.path.append(str(TOOLS))
    with ProductsInFp32():
        runpy.run_path(str(TOOLS / "run_cli.py"))
