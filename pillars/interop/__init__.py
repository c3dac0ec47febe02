"""Checkpoints of mmdetection3d and OpenPCDet, as Pillars checkpoints."""
