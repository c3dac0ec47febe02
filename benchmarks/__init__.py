"""Side-by-side measurements. Run each as `python -m benchmarks.NAME`."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
