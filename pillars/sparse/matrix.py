"""Matrix products on oneDNN, which on some CPUs has twice the rate of `torch.mm`."""

from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

Matrix = Callable[[Tensor], Tensor]
"""(M, K) rows -> (M, N). oneDNN builds and keeps a kernel for each M, so pass a `padded` one."""

_TYPICAL_ROWS = 512
_POINTWISE = [0, 0], [1, 1], [1, 1]  # padding, stride and dilation


def padded(rows: int) -> int:
    """Rounded up to one of 16 sizes per doubling."""
    step = max(2 ** (rows.bit_length() - 5), 16)
    return -(-rows // step) * step


def matrix(weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Matrix:
    """A linear layer with (N, K) `weight`, in that dtype. It has no gradient."""
    bias = None if bias is None else bias.to(weight.dtype)
    if not on_onednn(weight):
        return lambda rows: (F.relu if relu else torch.as_tensor)(F.linear(rows, weight, bias))
    return _packed_matrix(weight, bias, relu)


def block_matrix(weights: Tensor) -> Matrix:
    """(G, N, K) weights, each for its own K columns of (M, G * K) rows -> (M, G * N)."""
    groups, _, inputs = weights.shape
    convolve, by_layout = torch.ops.mkldnn._convolution_pointwise.default, dict[bytes, Tensor]()

    @cache
    def packed(rows: int, threads: int) -> Tensor:
        """oneDNN's layout depends on both numbers, and it is very slow to change one."""
        weight = torch.ops.mkldnn._reorder_convolution_weight(
            weights.reshape(-1, inputs, 1, 1), *_POINTWISE, groups, [1, groups * inputs, 1, rows]
        )
        layout = torch.ops.mkldnn._get_mkldnn_serialized_md(weight).numpy().tobytes()
        return by_layout.setdefault(layout, weight)

    def multiply(rows: Tensor) -> Tensor:
        weight = packed(len(rows), torch.get_num_threads())
        image = convolve(_as_image(rows), weight, None, *_POINTWISE, groups, "none", [], "")
        return image[0, :, 0].T

    return multiply


def integer_matrix(
    weight: Tensor, bias: Tensor, usual: Tensor, relu: bool, output: torch.dtype
) -> Matrix:
    """A linear layer on uint8 rows, with `weight` rounded to 8 bits per output. The bias makes up
    for that rounding on the (K,) `usual` row."""
    scales = weight.abs().amax(1).clamp(min=1e-12) / 127
    integers = (weight / scales[:, None]).round()
    bias = bias + (weight - integers * scales[:, None]) @ usual.float()
    return _integer_matrix(integers.to(torch.int8), scales, bias, relu, output)


def outer_product(left: Tensor, right: Tensor) -> Tensor:
    """(M, N) and (M, K) rows -> (N, K), summed over the rows: a linear layer's gradient."""
    if left.dtype != torch.float32 or not on_onednn(left):
        return left.T @ right
    images = map(_as_image, (left, right))
    like = left.new_empty(left.shape[1], right.shape[1], 1, 1)
    settings = None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [False, True, False]
    return torch.ops.aten.convolution_backward(*images, like, *settings)[1].flatten(1)


def on_onednn(tensor: Tensor) -> bool:
    usable = tensor.dtype == torch.float32 or (tensor.dtype == torch.bfloat16 and has_bf16())
    return usable and tensor.device.type == "cpu" and has_onednn()


@cache
def has_bf16() -> bool:
    """Whether the CPU multiplies in bfloat16. Without, it is emulated, and slower than fp32."""
    features = torch.cpu.get_capabilities()
    native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return native and has_onednn() and _works(lambda: torch.ops.mkldnn._is_mkldnn_bf16_supported())


@cache
def has_int8() -> bool:
    """Whether the CPU sums 8-bit products in 32 bits. Without, pairs of them saturate at 16."""

    def is_exact() -> bool:
        weight, rows = torch.full((16, 64), 127).char(), torch.full((16, 64), 255).byte()
        sums = _integer_matrix(weight, torch.ones(16), torch.zeros(16), False, torch.float32)(rows)
        return bool((sums == 64 * 127 * 255).all())

    return has_onednn() and _works(is_exact)


@cache
def has_onednn() -> bool:
    """Whether this is an x86 CPU on which torch's oneDNN operators give right products."""

    def are_right() -> bool:
        rows = torch.eye(16, dtype=torch.float32)
        weight = torch.arange(256, dtype=torch.float32).view(16, 16)
        products = _packed_matrix(weight, None, False)(rows), block_matrix(weight[None])(rows)
        return all(torch.allclose(product, weight.T) for product in products)

    is_x86 = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
    return bool(is_x86) and _works(are_right)


def _works(check: Callable[[], bool]) -> bool:
    """The operators are private, so a later torch may drop or change any of them."""
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            return check()
    except (AttributeError, RuntimeError, TypeError):
        return False


def _packed_matrix(weight: Tensor, bias: Tensor | None, relu: bool) -> Matrix:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return lambda rows: multiply(rows, packed, bias, "relu" if relu else "none", [], "")


def _integer_matrix(
    integers: Tensor, scales: Tensor, bias: Tensor, relu: bool, output: torch.dtype
) -> Matrix:
    packed = torch.ops.onednn.qlinear_prepack(
        integers.contiguous(), [_TYPICAL_ROWS, integers.shape[1]]
    )
    weight = packed, scales, torch.zeros(len(scales), dtype=torch.long), bias
    result = 1.0, 0, None if output == torch.uint8 else output, "relu" if relu else "none"
    multiply = torch.ops.onednn.qlinear_pointwise.default
    return lambda rows: multiply(rows, 1.0, 0, *weight, *result, [], "")


def _as_image(rows: Tensor) -> Tensor:
    return rows.view(1, 1, *rows.shape).permute(0, 3, 1, 2)
