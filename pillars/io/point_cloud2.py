"""ROS's PointCloud2 message, and Livox's CustomMsg."""

from operator import attrgetter
from typing import Any

import numpy as np

from pillars.errors import MALFORMED, InputError, reported_as
from pillars.io.cloud import Columns, require_point_count

_LIVOX_FIELDS = ("x", "y", "z", "reflectivity", "tag", "line")
_DATATYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"], 1))


def message_columns(message: Any, source: str) -> Columns:
    if hasattr(message, "timebase"):
        values = np.array(list(map(attrgetter(*_LIVOX_FIELDS), message.points)), np.float32)
        return dict(zip(_LIVOX_FIELDS, values.reshape(-1, len(_LIVOX_FIELDS)).T, strict=True))
    require_point_count(source, message.height * message.width)
    order = ">" if message.is_bigendian else "<"
    # Some drivers leave row_step at zero.
    steps = max(message.row_step, message.width * message.point_step), message.point_step
    if message.height * message.width * message.point_step > len(message.data):
        raise InputError(f"{source} claims more points than it holds.")
    columns = {}
    with reported_as(f"{source} has fields that do not fit its data", *MALFORMED):
        for field in message.fields:
            if field.count <= 1:
                dtype, shape = order + _DATATYPES[field.datatype], (message.height, message.width)
                data = message.data[field.offset :]
                columns[field.name] = np.ndarray(shape, dtype, data, strides=steps).ravel()
    return columns
