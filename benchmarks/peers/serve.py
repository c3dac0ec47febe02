"""The other end of `ask`."""

import pickle
import sys
from pathlib import Path


def serve(functions):
    name, exchange = sys.argv[1], Path(sys.argv[2])
    result = functions[name](**pickle.loads(exchange.read_bytes()))
    exchange.write_bytes(pickle.dumps(result))


def peak_gigabytes():
    """This program's highest resident memory, on Linux."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9
