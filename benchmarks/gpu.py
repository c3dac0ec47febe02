"""All that a GPU can tell: KITTI inference and training beside a plain PyTorch PointPillars,
ten-sweep nuScenes steps, `kitti_quick`'s score, and then the GPU tests.

Each part has a process of its own, and each row goes to the table at once, so a part that fails or
runs out of time costs no other. `--device cpu` only tries the script out, on a few frames.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks.agreement import box_errors
from benchmarks.counts import batch_for
from benchmarks.measure import median_seconds, pillars
from benchmarks.peers.plain_torch import plain_network
from benchmarks.real import KITTI, car_scores, kitti_clouds, released_checkpoint
from benchmarks.training_step import time_pillars
from pillars import Detector, load_settings, read_scores

TABLE = Path("outputs/gpu.md")
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def row(what, result):
    print(line := f"| {what} | {result} |", flush=True)
    with TABLE.open("a") as file:
        print(line, file=file)


def tests(device):
    _pytest("not cuda_graphs")


def graph_tests(device):
    """They take long to compile."""
    _pytest("cuda_graphs")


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
        row(f"A KITTI frame, plain PyTorch, {precision}", f"{1000 * times[precision]:.2f} ms")
    expected, fastest = list(map(peer, clouds)), min(times.values())
    for precision, compile in [("fp32", False), ("fp16", False), ("fp16", True)][: 1 + 2 * on_gpu]:
        detector = Detector(checkpoint.network(), device, precision, compile=compile, adapt=False)
        errors = box_errors(expected, list(map(detector, clouds)))
        seconds = median_seconds(detector, clouds)
        row(
            f"A KITTI frame, {precision}, compile={compile}",
            f"{1000 * seconds:.2f} ms, {fastest / seconds:.1f}x;"
            f" {(errors <= 0.2).mean():.1%} of the boxes within 0.2",
        )
    batched = median_seconds(detector, [clouds[:8]] * (1 + 9 * on_gpu)) / len(clouds[:8])
    row("The same in batches of 8", f"{1000 * batched:.2f} ms a frame")
    if on_gpu and find_spec("tensorrt"):
        row("A KITTI frame, TensorRT, fp16", f"{1000 * median_seconds(_tensorrt(), clouds):.2f} ms")


def kitti_steps(device):
    """Pillars is timed inside `pillars train`, and the peer on batches that are on the device."""
    on_gpu = device == "cuda"
    overrides = [*KITTI, f"batch_size={4 if on_gpu else 1}", f"trainer.accelerator={device}"]
    settings = load_settings(*overrides)
    data = settings.build_datamodule()
    draws = list(data.sampler)[: 20 if on_gpu else 1]
    batches = [data.training_batches[each].to(device) for each in draws]
    plain, times = plain_network(settings.build_network()).to(device), []
    for precision in ["fp32", "bf16"][: 1 + on_gpu]:
        times.append(_step_seconds(plain, batches, precision))
        row(f"A KITTI step, plain PyTorch, {precision}", f"{1000 * times[-1]:.1f} ms")
    for compile in [False, True][: 1 + on_gpu]:
        steps = f"trainer.max_steps={80 if on_gpu else 4}"
        run = time_pillars(*overrides, steps, f"compile={compile}", "+callbacks.watch.profiled=2")
        seconds = statistics.median(run["seconds"][len(run["seconds"]) // 3 :])
        row(
            f"A KITTI step, compile={compile}",
            f"{1000 * seconds:.1f} ms, {min(times) / seconds:.1f}x;"
            f" the GPU is busy {run['kernels'] / seconds:.0%} of it",
        )


def nuscenes_steps(device):
    """On a real ten-sweep cloud with random boxes, which is on the device already."""
    for head in ("anchor", "center"):
        network = load_settings("dataset=nuscenes", f"head={head}").build_network()
        batch = network.batch_preparer()(batch_for(network.task, 4 if device == "cuda" else 1))
        batches = [batch.to(device)] * (20 if device == "cuda" else 1)
        seconds = _step_seconds(network.to(device), batches, "bf16")
        row(
            f"A ten-sweep nuScenes step, {head} head, batch {len(batch)}",
            f"{1000 * seconds:.1f} ms",
        )


def quick(device):
    settings = ["experiment=kitti_quick", KITTI[1], f"trainer.accelerator={device}"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        pillars(
            "train", *settings, f"output={folder}", *["trainer.max_steps=2"] * (device == "cpu")
        )
        bev, volume = car_scores(read_scores(folder))
    row(
        "kitti_quick, Car moderate R40",
        f"BEV {bev:.1f}, 3D {volume:.1f} in {time.monotonic() - start:.0f} s",
    )


# The most seconds that each may take. What one leaves goes to the next.
PARTS = {
    inference: 130,
    kitti_steps: 130,
    nuscenes_steps: 35,
    quick: 160,
    tests: 300,
    graph_tests: 300,
}


def run_all(device):
    TABLE.parent.mkdir(exist_ok=True)
    name = torch.cuda.get_device_name() if device == "cuda" else "A trial on the CPU"
    TABLE.write_text(f"| {name}, torch {torch.__version__} | |\n|---|---|\n")
    end, failed = time.monotonic(), False
    for part, seconds in PARTS.items():
        end += seconds
        command = [sys.executable, "-m", "benchmarks.gpu", "--device", device, part.__name__]
        with subprocess.Popen(command, start_new_session=True) as process:
            try:
                fault = process.wait(end - time.monotonic()) and "failed"
            except subprocess.TimeoutExpired:
                fault = "ran out of time"
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if fault:
            failed = True
            row(
                part.__name__, f"{fault}; to run it alone: python -m benchmarks.gpu {part.__name__}"
            )
    print(f"The table is in {TABLE}")
    return failed


def _pytest(selection):
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-k", selection]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    print(done.stdout * bool(done.returncode), end="")
    row(f"GPU tests: {selection}", done.stdout.splitlines()[-1])
    sys.exit(done.returncode)


def _step_seconds(network, batches, precision):
    device, optimiser = batches[0].points.device.type, torch.optim.AdamW(network.parameters())

    def step(batch):
        with _autocast(device, precision):
            outputs = network.outputs(batch)
        optimiser.zero_grad()
        (loss := sum(network.loss(outputs, batch).values())).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimiser.step()
        return loss.item()

    return median_seconds(step, batches)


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
    parts = {part.__name__: part for part in PARTS}
    parser.add_argument("part", nargs="?", choices=parts, help="run only this, with no time limit")
    options = parser.parse_args()
    if options.part is None:
        sys.exit(run_all(options.device))
    TABLE.parent.mkdir(exist_ok=True)
    torch.backends.cudnn.benchmark = True  # for the peer; Pillars sets it itself
    parts[options.part](options.device)
