"""Running a `pillars` command, and comparing two timings."""

import json
import subprocess
import sys
import time

_WRAPPER = """
import sys
from benchmarks.peers.serve import peak_gigabytes
from pillars.cli import main
code = main(sys.argv[1:])
print(peak_gigabytes())
sys.exit(code)
"""


def pillars(*arguments):
    """-> the seconds from starting Python to its exit, and the peak gigabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _WRAPPER, *map(str, arguments)]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return time.perf_counter() - start, float(done.stdout.split()[-1])


def scores_in(folder):
    return json.loads((folder / "metrics.json").read_text())


def compare(what, peer, theirs, ours):
    print(f"{what}: {peer} {theirs:.4g} s, Pillars {ours:.4g} s ({theirs / ours:.1f}x)", flush=True)
