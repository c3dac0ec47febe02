"""Greedy suppression as two Triton kernels. The first sets a bit for each pair of boxes that clash,
and the second walks down the ranks. The overlap is that of `overlap.paired_iou`."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_BITS = tl.constexpr(32)  # in a word of the table; also the rows of one program


def greedy_nms(
    boxes: Tensor, order: Tensor, counts: Tensor, limits: Tensor, by_distance: bool
) -> Tensor:
    """See `suppression.ranked_nms`."""
    frames, classes, size = order.shape
    keep, words = torch.zeros_like(order, dtype=torch.int8), triton.cdiv(size, _BITS.value)
    if keep.numel():
        table = order.new_empty((frames * classes, size, words), dtype=torch.int32)
        lists = boxes.float().contiguous(), order, counts, limits.float().contiguous()
        clashes[(frames * classes, words, words)](*lists, table, classes, size, words, by_distance)
        span = triton.next_power_of_2(words)
        sweep[(frames * classes,)](order, counts, table, keep, size, words, span, num_warps=1)
    return keep.view(torch.bool)


@triton.jit
def clashes(boxes, order, counts, limits, table, classes, size, words, by_distance: tl.constexpr):
    """Bit j of a box's word w says whether it suppresses the later box of rank 32 w + j."""
    column, row_word, word = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.program_id(2)
    count = tl.load(counts + column)
    if (row_word <= word) & (word * _BITS < count):
        lanes = tl.arange(0, _BITS)
        rows, others = (row_word * _BITS + lanes)[:, None], (word * _BITS + lanes)[None, :]
        frame = boxes + column // classes * size * 7
        a = frame + 7 * tl.load(order + column * size + rows, rows < count, 0)
        b = frame + 7 * tl.load(order + column * size + others, others < count, 0)
        shift_x, shift_y = tl.load(b) - tl.load(a), tl.load(b + 1) - tl.load(a + 1)
        limit = tl.load(limits + column)
        if by_distance:
            clash = shift_x * shift_x + shift_y * shift_y <= limit * limit
        else:
            clash = _iou(a, b, shift_x, shift_y) > limit
        bits = tl.sum((clash & (others > rows)).to(tl.int32) << lanes[None, :], 1, keep_dims=True)
        tl.store(table + (column * size + rows) * words + word, bits, rows < count)


@triton.jit
def sweep(order, counts, table, keep, size, words, span: tl.constexpr):
    column, word = tl.program_id(0).to(tl.int64), tl.arange(0, span)
    count, removed = tl.load(counts + column).to(tl.int32), tl.zeros([span], tl.int32)
    rank = tl.zeros_like(count)
    while rank < count:
        own_word = tl.sum(tl.where(word == rank // _BITS, removed, 0))
        if (own_word >> (rank % _BITS)) & 1 == 0:
            tl.store(keep + column * size + tl.load(order + column * size + rank), 1)
            written = (word >= rank // _BITS) & (word * _BITS < count)
            removed |= tl.load(table + (column * size + rank) * words + word, written, 0)
        rank += 1


@triton.jit
def _iou(a, b, shift_x, shift_y):
    length, width, yaw = tl.load(a + 3), tl.load(a + 4), tl.load(a + 6)
    other_length, other_width, turn = tl.load(b + 3), tl.load(b + 4), tl.load(b + 6) - yaw
    x = shift_x * tl.cos(yaw) + shift_y * tl.sin(yaw)
    y = shift_y * tl.cos(yaw) - shift_x * tl.sin(yaw)
    # From b's centre to its front, and to its left, as a sees them.
    front_x, front_y = other_length / 2 * tl.cos(turn), other_length / 2 * tl.sin(turn)
    left_x, left_y = -other_width / 2 * tl.sin(turn), other_width / 2 * tl.cos(turn)
    x0, y0 = x + front_x + left_x, y + front_y + left_y
    x1, y1 = x - front_x + left_x, y - front_y + left_y
    x2, y2 = x - front_x - left_x, y - front_y - left_y
    x3, y3 = x + front_x - left_x, y + front_y - left_y
    shared = _edge_area(x0, y0, x1, y1, length, width) + _edge_area(x1, y1, x2, y2, length, width)
    shared += _edge_area(x2, y2, x3, y3, length, width) + _edge_area(x3, y3, x0, y0, length, width)
    area, other_area = length * width, other_length * other_width
    shared = tl.minimum(tl.maximum(shared, 0.0), tl.minimum(area, other_area))
    # Rounding leaves some area to boxes that are far apart, which a limit of 0 would see.
    reach = (length + width + other_length + other_width) / 2
    near = (tl.abs(shift_x) <= reach) & (tl.abs(shift_y) <= reach) & (shared > 1e-6 * area)
    return tl.where(near, shared / tl.maximum(area + other_area - shared, 1e-12), 0.0)


@triton.jit
def _edge_area(x, y, next_x, next_y, length, width):
    y_start, y_end, enter, leave = _clamp_edge(y, next_y, width / 2)
    run = next_x - x
    x_start, x_end, enter, leave = _clamp_edge(x + enter * run, x + leave * run, length / 2)
    return (x_end + (x_start - x_end) * (enter + leave) / 2) * (y_end - y_start)


@triton.jit
def _clamp_edge(start, end, half):
    first = tl.minimum(tl.maximum(start, -half), half)
    last = tl.minimum(tl.maximum(end, -half), half)
    run = tl.where(tl.abs(end - start) < 1e-12, 1.0, end - start)
    enter = tl.minimum(tl.maximum((first - start) / run, 0.0), 1.0)
    return first, last, enter, tl.minimum(tl.maximum((last - start) / run, 0.0), 1.0)
