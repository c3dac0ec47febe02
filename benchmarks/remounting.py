"""A cloud as another sensor, mount or map would give it. Tests use these too."""

from itertools import cycle, product

import numpy as np

_TILE_SIDE = 70  # metres


def mount_rotation(pitch=0, roll=0, yaw=0):
    """(3, 3) from a level frame to that of a sensor, for angles in degrees."""
    rotation = np.eye(3)
    for (a, b), angle in (((0, 1), yaw), ((2, 0), -pitch), ((1, 2), -roll)):
        turn, cos, sin = np.eye(3), np.cos(np.radians(angle)), np.sin(np.radians(angle))
        turn[[a, a, b, b], [a, b, a, b]] = cos, -sin, sin, cos
        rotation = turn @ rotation
    return rotation


def remounted(points, centres, *, shift=(0, 0, 0), scale=1, intensity=1, **angles):
    """(N, 4+) points and (M, 3) centres of boxes -> both in the other frame."""
    rotation = mount_rotation(**angles)
    changed = points.astype(float if np.abs(shift).max() > 1000 else np.float32)
    changed[:, :3], centres = (
        np.einsum("ij,nj->ni", rotation, np.add(xyz, shift)) * scale
        for xyz in (points[:, :3], centres)
    )
    changed[:, 3] *= intensity
    return changed, centres


def found_again(centres, found, within=0.5):
    """(M,) whether a box that scores 0.3 or more lies at each centre."""
    others = found.boxes[found.scores >= 0.3, :3]
    return (np.linalg.norm(centres[:, None] - others, axis=2) < within).any(1)


def street_tile(scans, columns, rows):
    """The middles of some scans side by side, as in a survey: (N, D) float64."""
    parts = []
    for place, scan in zip(product(range(columns), range(rows)), cycle(scans)):
        part = scan[np.abs(scan[:, :2]).max(1) < _TILE_SIDE / 2].astype(float)
        part[:, :2] += np.multiply(place, _TILE_SIDE)
        parts.append(part)
    return np.concatenate(parts)
