"""The Waymo Open Dataset's perception benchmark, from v1 TFRecords or v2 Parquet."""

from .reader import WaymoReader

__all__ = ["WaymoReader"]
