"""The convolution, BatchNorm and ReLU that backbones and heads are made of."""

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pillars.norm import BatchNorm
from pillars.sparse import SparseMap, convolve


class ConvUnit(nn.Module):
    def __init__(
        self, conv: nn.Conv2d | nn.ConvTranspose2d, eps: float = 1e-3, momentum: float = 0.01
    ) -> None:
        super().__init__()
        self.conv = conv.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.norm: nn.Module = BatchNorm(conv.out_channels, eps, momentum, relu=True)

    def forward(self, bev: Tensor | SparseMap) -> Tensor:
        return self.norm(convolve(bev, self.conv))

    def fold(self) -> None:
        """Merge the BatchNorm into the convolution, for inference only."""
        if isinstance(self.norm, BatchNorm):
            transposed = isinstance(self.conv, nn.ConvTranspose2d)
            self.conv = fuse_conv_bn_eval(self.conv, self.norm, transposed)
            self.norm = nn.ReLU(inplace=True)


def conv3x3(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
