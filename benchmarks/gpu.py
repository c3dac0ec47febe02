"""KITTI inference and training on a GPU, beside a plain PyTorch PointPillars and, where it is
installed, TensorRT. `--device cpu` only tries the script out, on a few frames."""

import argparse
import statistics
import tempfile
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks.agreement import box_errors
from benchmarks.measure import median_seconds, pillars
from benchmarks.peers.plain_torch import plain_network
from benchmarks.real import KITTI, kitti_clouds, released_checkpoint
from benchmarks.training_step import time_pillars
from pillars import Detector, load_settings

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def inference(device):
    on_gpu, checkpoint = device == "cuda", released_checkpoint()
    clouds = kitti_clouds()[: None if on_gpu else 2]
    plain, times = plain_network(checkpoint.network()).to(device).eval(), {}

    @torch.inference_mode()
    def peer(cloud, precision="fp32"):
        points = torch.from_numpy(cloud).to(device)
        with _autocast(device, precision):
            slots = plain.detect(points, points.new_zeros(len(points), dtype=torch.long), 1)
        return slots.detections(plain.task.class_names)[0]

    for precision in ["fp32", "fp16"][: 1 + on_gpu]:
        times[precision] = median_seconds(lambda cloud, p=precision: peer(cloud, p), clouds)
        print(f"Plain PyTorch, {precision}: {1000 * times[precision]:.2f} ms", flush=True)
    expected, fastest = list(map(peer, clouds)), min(times.values())
    for precision, compile in [("fp32", False), ("fp16", True), ("bf16", True)][: 1 + 2 * on_gpu]:
        detector = Detector(checkpoint.network(), device, precision, compile=compile)
        errors = box_errors(expected, list(map(detector, clouds)))
        seconds = median_seconds(detector, clouds)
        print(
            f"Pillars, {precision}, compile={compile}: {1000 * seconds:.2f} ms,"
            f" {fastest / seconds:.1f}x; {(errors <= 0.2).mean():.1%} of the boxes within 0.2",
            flush=True,
        )
        if precision == "fp16":
            batched = median_seconds(detector, [clouds[:8]] * 10) / 8
            print(f"  In batches of 8: {1000 * batched:.2f} ms a frame", flush=True)
    if on_gpu and find_spec("tensorrt"):
        print(f"TensorRT, fp16: {1000 * median_seconds(_tensorrt(), clouds):.2f} ms", flush=True)


def training(device):
    """Pillars is timed inside `pillars train`, and the peer on batches that are on the device."""
    on_gpu = device == "cuda"
    overrides = [*KITTI, f"batch_size={4 if on_gpu else 1}", f"trainer.accelerator={device}"]
    settings = load_settings(*overrides)
    data = settings.build_datamodule()
    batches = [
        data.training_batches[draws].to(device)
        for draws in list(data.sampler)[: 20 if on_gpu else 1]
    ]
    plain = plain_network(settings.blueprint().build()).to(device)
    optimiser, times = torch.optim.AdamW(plain.parameters()), {}

    def step(batch, precision):
        with _autocast(device, precision):
            outputs = plain.outputs(batch)
        optimiser.zero_grad()
        (loss := sum(plain.loss(outputs, batch).values())).backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 10)
        optimiser.step()
        return loss.item()

    for precision in ["fp32", "bf16"][: 1 + on_gpu]:
        times[precision] = median_seconds(lambda batch, p=precision: step(batch, p), batches)
        print(f"A plain PyTorch step, {precision}: {1000 * times[precision]:.1f} ms", flush=True)
    for compile in [False, True][: 1 + on_gpu]:
        steps = f"trainer.max_steps={80 if on_gpu else 4}"
        run = time_pillars(*overrides, steps, f"compile={compile}", "+callbacks.watch.profiled=2")
        seconds = statistics.median(run["seconds"][len(run["seconds"]) // 3 :])
        print(
            f"A Pillars step, compile={compile}: {1000 * seconds:.1f} ms,"
            f" {min(times.values()) / seconds:.1f}x;"
            f" the GPU is busy {run['kernels'] / seconds:.0%} of it",
            flush=True,
        )


def _autocast(device, precision):
    return (
        torch.autocast(device, DTYPES[precision])
        if precision != "fp32"
        else torch.autocast(device, enabled=False)
    )


def _tensorrt():
    from benchmarks.peers.tensorrt_engine import runner

    with tempfile.TemporaryDirectory() as folder:
        released_checkpoint(f"{folder}/model.ckpt").save()
        options = ["target=tensorrt", "capacity=32768", f"output={folder}/model.onnx"]
        pillars("export", f"checkpoint={folder}/model.ckpt", *options)
        return runner(Path(folder, "model.onnx"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    device = parser.parse_args().device
    print(torch.cuda.get_device_name() if device == "cuda" else "A trial on the CPU")
    torch.backends.cudnn.benchmark = True
    inference(device)
    training(device)
