"""What a step and a frame ask of a GPU, counted on a CPU: `python -m benchmarks.counts JOB ...`.

A job is `step`, `ranks` (a step as one of 8) or `frame`, and overrides follow it. It needs the
pretend CUDA device that lies beside the real data, and a CUDA build of torch. Counts are not times.
"""

import json
import sys
from collections import Counter
from copy import deepcopy

import numpy as np
import torch

from benchmarks.pretend import TOOLS, ProductsInFp32
from benchmarks.real import ten_sweeps
from pillars import Batch, Detector, Frame, Objects, load_settings
from pillars.cpu.allocator import keep_freed_memory
from pillars.layers.norm import synchronise

_BOXES, _PASSING = 60, 600  # labels in a frame; scores above the threshold


def batch_for(task, size):
    """Real ten-sweep clouds with random boxes."""
    random, (low, high) = np.random.default_rng(0), np.reshape(task.grid.range, (2, 3))[:, :2]
    points, labels = ten_sweeps()[:, : len(task.points.fields)], np.arange(_BOXES)
    kinds = [task.classes[label % len(task.classes)] for label in labels]
    frames = []
    for number in range(size):
        boxes = [[*random.uniform(low, high), k.z, *k.size, random.uniform(-3, 3)] for k in kinds]
        frames.append(Frame(str(number), points, Objects.of(boxes, labels % len(task.classes), 0)))
    return Batch.of(frames)


def step(network, batch, pretend_cuda, ranks):
    """In bf16, without the optimiser."""
    with ProductsInFp32(), pretend_cuda(ranks=ranks) as gpu:
        network.to("cuda")
        synchronise(network)
        gpu.reset()
        batch = batch.to("cuda")
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = sum(network.loss(network.outputs(batch), batch).values())
        loss.backward()
        return gpu


def frame(network, batch, pretend_cuda):
    """Eager, in fp16, with random weights."""
    cloud = batch.points[batch.point_frames == 0]
    for module in network.modules():
        module.momentum = 1.0
    with torch.no_grad():
        outputs = network(cloud, torch.zeros(len(cloud), dtype=torch.long), 1)
    scores = torch.cat([output.logits.flatten() for output in outputs]).sigmoid()
    vars(network.head.select)["score_threshold"] = scores.topk(_PASSING).values[-1].item()
    with pretend_cuda() as gpu:
        detector = Detector(deepcopy(network), "cuda", "fp16")
        gpu.reset()
        assert len(detector(cloud.numpy()))
        return gpu


def main(job, *overrides):
    sys.path.append(str(TOOLS))
    from pretend_cuda import pretend_cuda

    keep_freed_memory()
    settings = load_settings(*overrides)
    network = settings.build_network()
    batch = batch_for(network.task, 1 if job == "frame" else settings.device_batch_size)
    if job == "frame":
        gpu = frame(network, batch, pretend_cuda)
    else:
        gpu = step(network, batch, pretend_cuda, ranks=8 if job == "ranks" else 1)
    for key, unit in (("ops", 1), ("syncs", 1), ("bytes", 1e6)):
        sites = Counter()
        for row in gpu.log:
            sites[row.site if row.site != "-" else row.name] += getattr(row, key) / unit
        print(f"{key}:", ", ".join(f"{site} {n:.0f}" for site, n in (+sites).most_common(30)))
    print(json.dumps(gpu.totals()))


if __name__ == "__main__":
    main(*sys.argv[1:])
