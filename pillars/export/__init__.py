"""ONNX files, traced from the modules that training uses. This needs the extra `export`."""

import os

# ONNX Runtime would report each model that it loads to its maker. It reads this as it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
