from pathlib import Path

import numpy as np
import pytest

from benchmarks.synthetic import waymo_frame
from pillars import InputError
from pillars.io.waymo import messages
from pillars.io.waymo.objects import read_objects, write_objects


def test_objects_come_back_whole_even_with_frames_interleaved():
    random = np.random.default_rng(0)
    frames = {
        (name, time): waymo_frame(random, 5, 9)[1] for name in ("a", "é") for time in (1, 2**60)
    }
    write_objects(Path("objects.bin"), frames)
    objects = messages.Objects.FromString(Path("objects.bin").read_bytes()).objects
    interleaved = [objects[frame * 9 + row] for row in range(9) for frame in range(4)]
    Path("objects.bin").write_bytes(messages.Objects(objects=interleaved).SerializeToString())
    read = read_objects(Path("objects.bin"))
    np.testing.assert_equal(
        {k: vars(v) for k, v in read.items()}, {k: vars(v) for k, v in frames.items()}
    )


def test_an_empty_file_has_no_objects_and_a_cut_one_is_named():
    Path("objects.bin").touch()
    assert read_objects(Path("objects.bin")) == {}
    write_objects(Path("objects.bin"), {("a", 1): waymo_frame(np.random.default_rng(0), 5, 9)[0]})
    for content in (Path("objects.bin").read_bytes()[:-3], b'{"results": {}}', b"\xff" * 40):
        Path("objects.bin").write_bytes(content)
        with pytest.raises(InputError, match=r"objects\.bin is truncated, or not"):
            read_objects(Path("objects.bin"))
