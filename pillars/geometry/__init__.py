"""Boxes, overlap, suppression and poses, as pure functions."""

from pillars.geometry.boxes import footprint_corners, wrap_angle
from pillars.geometry.kernels import points_in_boxes
from pillars.geometry.overlap import iou_3d, iou_bev

__all__ = ["footprint_corners", "iou_3d", "iou_bev", "points_in_boxes", "wrap_angle"]
