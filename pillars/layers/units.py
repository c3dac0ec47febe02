"""The convolution, BatchNorm and ReLU that backbones and heads are made of."""

from copy import deepcopy
from typing import Any, Self

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pillars.layers.norm import BatchNorm
from pillars.sparse import CompactMap, Map, densify
from pillars.sparse.layout import Window


class ConvUnit(nn.Module):
    """Any 2D convolution, followed by BatchNorm and ReLU.

    Given a `CompactMap`, it skips empty ground if it has a `window`, and otherwise runs densely.
    """

    def __init__(
        self, conv: nn.Conv2d | nn.ConvTranspose2d, eps: float = 1e-3, momentum: float = 0.01
    ) -> None:
        super().__init__()
        self.conv = conv.to(memory_format=torch.channels_last)
        self.norm: nn.Module = BatchNorm(conv.out_channels, eps, momentum, relu=True)

    def forward(self, bev: Map) -> Any:
        if not isinstance(bev, CompactMap) or (window := self.window()) is None:
            return self.norm(self.conv(densify(bev)))
        bev = bev.convolved(self.conv, window)
        if self.training and isinstance(self.norm, BatchNorm):
            return CompactMap(self.norm(bev.rows, torch.from_numpy(bev.layout.counts)), bev.layout)
        return CompactMap(self.norm(bev.rows), bev.layout)

    def window(self) -> Window | None:
        """The kernel's size, stride and padding if the fast paths cover this unit, or else None.

        Training, inference and export all decide by this.
        """
        conv, norm = self.conv, self.norm
        ends_in_relu = type(norm) is nn.ReLU or (type(norm) is BatchNorm and norm.relu)
        if not (self._has_plain_conv() and ends_in_relu and conv.groups == 1):
            return None
        size, stride, padding = conv.kernel_size, conv.stride, conv.padding
        if isinstance(padding, str):
            if padding == "same" and size[0] % 2 == 0:  # more on one side than on the other
                return None
            padding = (size[0] // 2 if padding == "same" else 0,) * 2
        square = all(pair[0] == pair[1] for pair in (size, stride, padding))
        zero_padded = conv.padding_mode == "zeros" or padding == (0, 0)
        if not (square and zero_padded and conv.dilation == (1, 1)):
            return None
        if conv.transposed and (size != stride or any(padding) or any(conv.output_padding)):
            return None
        return Window(size[0], stride[0], padding[0])

    def folded(self) -> Self:
        """A copy for inference, with the BatchNorm merged into the convolution where it can be."""
        unit = deepcopy(self).eval()
        conv, norm = unit.conv, unit.norm
        foldable = unit._has_plain_conv() and not (conv.transposed and conv.groups > 1)
        if foldable and type(norm) is BatchNorm:
            unit.conv = fuse_conv_bn_eval(conv, norm, conv.transposed)
            unit.norm = nn.ReLU(inplace=True) if norm.relu else nn.Identity()
        return unit

    def _has_plain_conv(self) -> bool:
        """Whether the weights alone say what it computes. A subclass or a hook may change that."""
        hooked = self.conv._forward_hooks or self.conv._forward_pre_hooks
        is_plain = type(self.conv) in (nn.Conv2d, nn.ConvTranspose2d)
        return is_plain and not hooked and type(self).forward is ConvUnit.forward


def conv3x3(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    """A 3x3 convolution with padding 1 and no bias."""
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
