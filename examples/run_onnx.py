"""Runs a file from `pillars export` with only onnxruntime and numpy.

python run_onnx.py model.onnx scan.bin         prints the boxes; also for .npy and uncompressed .pcd
python run_onnx.py model.onnx reference.npz    compares them with those saved at export
"""

import json
import os
import sys

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read as the runtime starts
import onnxruntime

TOLERANCE, LEAST_SCORE = 2e-3, 0.3


def detect(session, points):
    return session.run(["boxes", "scores", "labels"], {"points": points.astype(np.float32)})


def read_pcd(path):
    with open(path, "rb") as file:  # noqa: PTH123
        header = {}
        while "data" not in header:
            key, *values = next(file).decode().lower().split() or [""]
            header[key] = values
        parts = zip(header["type"], header["size"], header["count"], strict=True)
        layout = np.dtype([("", f"<{kind}{size}", (int(count),)) for kind, size, count in parts])
        if header["data"] == ["binary_compressed"]:
            sys.exit(f"{path} is compressed. Save it as binary or ascii.")
        if header["data"] == ["ascii"]:
            rows = np.loadtxt(file, layout, ndmin=1)
        else:
            rows = np.frombuffer(file.read(), layout, int(header["points"][0]))
    return {name: rows[key][:, 0] for name, key in zip(header["fields"], layout.names, strict=True)}


def read_columns(path, file):
    if path.lower().endswith(".pcd"):
        return read_pcd(path)
    if path.lower().endswith(".npy"):
        stored = np.load(path)
    else:
        stored = np.fromfile(path, file["dtype"]).reshape(-1, len(file["columns"]))
    if stored.dtype.names:
        return {name: stored[name] for name in stored.dtype.names}
    return dict(zip(file["columns"], stored.T, strict=False))


def show(session, path):
    metadata = session.get_modelmeta().custom_metadata_map
    fields, classes, file = (json.loads(metadata[key]) for key in ("fields", "classes", "file"))
    columns = read_columns(path, file)
    columns.setdefault("lag", 0 * columns["x"])
    points = np.stack([columns[name] for name in fields], 1)
    for box, score, label in zip(*detect(session, points), strict=True):
        print(f"{classes[label]:12} {score:.2f}", *(f"{value:7.2f}" for value in box))


def unmatched(these, those):
    """How many of these confident boxes have no twin among those."""
    (boxes, scores, labels), (other_boxes, _, other_labels) = these, those
    gaps = boxes[:, None] - other_boxes
    gaps[..., 6] = (gaps[..., 6] + np.pi) % (2 * np.pi) - np.pi
    twins = (np.abs(gaps).max(2) <= TOLERANCE) & (labels[:, None] == other_labels)
    return int((~twins.any(1) & (scores > LEAST_SCORE)).sum())


def compare(session, path):
    saved, faults = np.load(path), 0
    for cloud in sorted({name.partition("/")[0] for name in saved}):
        expected = [saved[f"{cloud}/{name}"] for name in ("boxes", "scores", "labels")]
        found = detect(session, saved[f"{cloud}/points"])
        missing, extra = unmatched(expected, found), unmatched(found, expected)
        print(f"Cloud {cloud}: {len(found[0])} boxes, {missing} missing, {extra} extra")
        faults += missing + extra
    return "The boxes differ from the reference." if faults else None


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    model = onnxruntime.InferenceSession(sys.argv[1])  # pass providers= for an accelerator
    sys.exit((compare if sys.argv[2].endswith(".npz") else show)(model, sys.argv[2]))
