"""LAS and LAZ files, through laspy."""

from pathlib import Path

import numpy as np

from pillars.io.cloud import Columns, reading, require_point_count

_CHUNK = 1_000_000  # points; a compressed file's false count fails before it fills the memory


def read_las(path: Path) -> Columns:
    import laspy

    blame = reading(path, "LAS file", laspy.LaspyException, RuntimeError)
    with blame, laspy.open(path, read_evlrs=False) as file:
        header = file.header
        require_point_count(path, header.point_count)
        room = path.stat().st_size - header.offset_to_point_data
        needed = header.point_count * header.point_format.size
        if not header.are_points_compressed and needed > room:
            raise ValueError(f"it claims {header.point_count:,} points, more than it holds")
        chunks = [chunk.array.view(np.uint8) for chunk in file.chunk_iterator(_CHUNK)]
    joined = chunks[0] if len(chunks) == 1 else np.concatenate([np.zeros(0, np.uint8), *chunks])
    rows = joined.view(header.point_format.dtype())
    record = laspy.ScaleAwarePointRecord(rows, header.point_format, header.scales, header.offsets)
    single = [d.name for d in header.point_format.dimensions if d.num_elements == 1]
    # X, Y and Z are the stored integers; in lower case they are metres.
    return {name: record[name] for name in ["x", "y", "z", *single[3:]]}
