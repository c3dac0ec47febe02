"""Running a `pillars` command, and comparing two timings."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def pillars(*arguments):
    """-> the seconds from starting Python to its exit, and the peak gigabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "benchmarks.command", *map(str, arguments)]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return time.perf_counter() - start, float(done.stdout.split()[-1])


def each_in_a_folder(*measurements):
    """Runs those that the command line names, or else all, each with a scratch folder."""
    by_name = {measurement.__name__: measurement for measurement in measurements}
    for name in sys.argv[1:] or by_name:
        with tempfile.TemporaryDirectory() as scratch:
            by_name[name](Path(scratch))


def seconds_of(function, inputs):
    """Of one call for each input."""
    seconds = []
    for value in inputs:
        start = time.perf_counter()
        function(value)
        seconds.append(time.perf_counter() - start)
    return seconds


def median_seconds(function, inputs):
    """Of one call for each input, after one to warm up."""
    return statistics.median(seconds_of(function, [inputs[0], *inputs])[1:])


def compare(what, peer, theirs, ours):
    print(f"{what}: {peer} {theirs:.4g} s, Pillars {ours:.4g} s ({theirs / ours:.1f}x)", flush=True)
