"""LAS and LAZ files, through laspy."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pillars.io.cloud import Columns, reading, require_point_count

LAS_SUFFIXES = (".las", ".laz")

_UNIT_CODES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}  # EPSG's metre and two feet
_UNIT_KEYS = {3076: slice(0, 3), 4099: slice(2, 3)}  # GeoTIFF's, for the projection and for heights
_CHUNK = 1_000_000  # points; a compressed file's false count fails before it fills the memory


def read_las(path: Path) -> Columns:
    """In metres."""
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
    # X, Y and Z are the stored integers; in lower case they are lengths.
    columns = {name: record[name] for name in ["x", "y", "z", *single[3:]]}
    for axis, unit in zip("xyz", file_units(path), strict=True):
        if unit != 1:
            columns[axis] = np.asarray(columns[axis]) * unit
    return columns


def file_units(path: Path | None) -> np.ndarray:
    """(3,) metres in a file's unit of x, y and z: 1, unless a LAS file says otherwise."""
    if path is None or path.suffix.lower() not in LAS_SUFFIXES:
        return np.ones(3)
    import laspy

    blame = reading(path, "LAS file", laspy.LaspyException, MemoryError, RuntimeError)
    with blame, laspy.open(path) as file:
        records = [*file.header.vlrs, *(file.header.evlrs or ())]
        records = [record for record in records if record.user_id == "LASF_Projection"]
        return _stated_units(file.header, records) if records else np.ones(3)


def _stated_units(header: Any, records: list[Any]) -> np.ndarray:
    from pyproj.exceptions import CRSError

    units, crs = np.ones(3), None
    with suppress(CRSError):
        crs = header.parse_crs()
    if crs is not None and not crs.is_geographic:
        factors = [axis.unit_conversion_factor for axis in crs.axis_info]
        units[:] = factors[0], factors[0], factors[-1]
    for record in records:
        # A WKT that is no whole CRS still names its unit, as do the keys of a custom projection.
        pattern = r'UNIT\["[^"]*f(?:oo|ee)?t[^"]*",\s*(0\.3048\d*)'
        if crs is None and (feet := re.search(pattern, getattr(record, "string", ""), re.I)):
            units[:] = float(feet[1])
        for key in getattr(record, "geo_keys", ()):
            if key.id in _UNIT_KEYS and key.value_offset in _UNIT_CODES:
                units[_UNIT_KEYS[key.id]] = _UNIT_CODES[key.value_offset]
    return units
