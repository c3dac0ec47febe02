import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
import trimesh

from pillars import InputError, read_points
from pillars.io.pcd import read_pcd
from tests.helpers import XYZI, cloud
from tests.scenes import put, street


def test_a_headerless_file_is_never_guessed_at():
    np.ones(39_424, np.float32).tofile("scan.bin")
    assert read_points("scan.bin").shape == (9856, 4)
    with pytest.raises(InputError, match=r"scan\.bin has 157696 bytes.*5 float32"):
        read_points("scan.bin", fields=[*XYZI, "ring"])


def test_nuscenes_files_npy_files_and_empty_files():
    points = cloud(20)
    np.column_stack([points, points[:, 0]]).tofile("scan.pcd.bin")
    np.save("scan.npy", points[:, :3].astype(np.float64))
    Path("empty.BIN").touch()
    assert np.array_equal(read_points("scan.pcd.bin"), points)
    assert np.array_equal(read_points("scan.npy"), points[:, :3])
    assert read_points("empty.BIN").shape == (0, 4)
    with pytest.raises(InputError, match="has no intensity"):
        read_points("scan.npy", XYZI)


@pytest.mark.parametrize("form", ["ascii", "binary", "binary_compressed"])
def test_pcd_fields_are_chosen_by_name_in_every_form(form):
    layout = [
        ("rgb", "<f4"),
        ("x", "<f8"),
        ("y", "<f8"),
        ("z", "<f4"),
        ("_", "u1", 4),
        ("intensity", "<u2"),
    ]
    rows = np.array([(9, 1, 2, 3, 0, 40), (9, np.nan, 0, 0, 0, 0), (9, 5, 6, 7, 0, 80)], layout)
    header = "# .PCD\r\nFIELDS rgb x y z _ Intensity\r\nSIZE 4 8 8 4 1 2\r\nTYPE F F F F U U\r\n"
    header += f"COUNT 1 1 1 1 4 1\r\nWIDTH 0\r\nHEIGHT 0\r\nPOINTS 3\r\nDATA {form}\n"
    by_field = b"".join(rows[name].tobytes() for name in rows.dtype.names if name != "_")
    literals = b"".join(bytes([12]) + by_field[i : i + 13] for i in range(0, 78, 13))
    body = {
        "ascii": b"9 1 2 3 0 0 0 0 40\r\n9 nan 0 0 0 0 0 0 0\r\n9 5 6 7 0 0 0 0 80\r\n",
        "binary": rows.tobytes(),
        "binary_compressed": struct.pack("<II", len(literals), 78) + literals,
    }[form]
    Path("scan.pcd").write_bytes(header.encode() + body)
    assert read_points("scan.pcd").tolist() == [[1, 2, 3, 40], [5, 6, 7, 80]]
    Path("scan.pcd").write_bytes(header.encode() + body[:-9])
    with pytest.raises(InputError, match=r"scan\.pcd is not a whole PCD"):
        read_points("scan.pcd")


@pytest.mark.parametrize(
    ("name", "columns"),
    [("hesai-xt16", 4), ("velodyne-hdl32", 4), ("ascii-padding", 3), ("compressed-utm", 3)],
)
def test_real_pcd_files(data, name, columns):
    path = data / f"formats/{name}.pcd"
    declared = int(path.read_bytes().split(b"POINTS")[1].split()[0])
    points = read_points(path)
    stored = read_pcd(path)
    returned = (stored["x"] != 0) | (stored["y"] != 0) | (stored["z"] != 0)
    assert len(returned) == declared and points.shape == (returned.sum(), columns)
    assert np.ptp(points[:, :3], axis=0).max() < 500


@pytest.mark.parametrize("name", ["simple.las", "extrabytes.las", "plane.laz"])
def test_real_las_files_lose_no_precision(data, name):
    theirs, ours = laspy.read(data / "formats" / name), read_points(data / "formats" / name)
    assert np.array_equal(ours, np.column_stack([theirs.xyz, theirs.intensity]))


def test_real_ply_and_organised_files_are_read_whole(data):
    path = data / "formats/scan.ply"
    vertices = trimesh.load(path, process=False).vertices
    assert np.array_equal(read_points(path)[:, :3], vertices[vertices.any(1)])
    stored = read_pcd(data / "formats/organized.pcd")
    xyz = np.column_stack([stored[axis] for axis in "xyz"])
    assert np.array_equal(read_points(data / "formats/organized.pcd"), xyz[xyz.any(1)])


@pytest.mark.parametrize("count", [10**6, 10**12])
@pytest.mark.parametrize("suffix", ["pcd", "ply"])
def test_a_header_that_claims_too_much_is_refused(suffix, count):
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    header = {
        "pcd": f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS {count}\nDATA binary\n",
        "ply": f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n"
        f"{properties}end_header\n",
    }[suffix]
    Path(f"scan.{suffix}").write_bytes(header.encode() + bytes(120))
    with pytest.raises(InputError, match=f"{count:,} points"):
        read_points(f"scan.{suffix}")


@pytest.mark.parametrize(
    ("width", "dtype"),
    [(3, "f4"), (5, "f4"), (6, "f4"), (7, "f4"), (8, "f4"), (4, "f8"), (4, "f2")],
)
def test_a_raw_file_of_another_layout_is_refused_until_it_is_stated(width, dtype):
    points = np.pad(street(), ((0, 0), (0, 4)), constant_values=7)[:, :width].astype(dtype)
    points.tofile("scan.bin")
    with pytest.raises(InputError, match="dtype= and columns="):
        read_points("scan.bin")
    stated = {"columns": [*XYZI, *"abcd"][:width], "dtype": np.dtype(dtype).name}
    np.testing.assert_allclose(read_points("scan.bin", **stated), points[:, :4])


def test_no_real_raw_file_is_refused_but_each_is_with_a_column_less(data):
    files = [*data.glob("kitti/training/velodyne/*"), *data.glob("nuscenes/samples/LIDAR_TOP/*")]
    for file in files[::3]:
        points = read_points(file)
        points[: len(points) // 4 * 4, :3].tofile("scan.bin")
        with pytest.raises(InputError, match="columns="):
            read_points("scan.bin")


def test_arrays_whose_columns_are_in_doubt_are_refused():
    coloured = np.column_stack([street(), street()[:, [3, 3]]])
    put({"rgb.npy": coloured, "rgb.xyz": coloured, "turned.npy": coloured.T})
    for name in ("rgb.npy", "rgb.xyz", "turned.npy"):
        with pytest.raises(InputError, match="columns="):
            read_points(name)
    assert read_points("rgb.npy", columns=list("xyzrgb")).shape[1] == 3


TABLE = "1.5,2,-3,40\n5,6.25,7,80\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.xyz", TABLE.replace(",", " ")),
        ("a.pts", "2\n" + TABLE.replace(",", "\t")),
        ("a.csv", "\ufeffX, Y, Z, Intensity\r\n" + TABLE.replace("\n", "\r\n\r\n")),
        ("a.csv", f"Site 4,,,\n\nx,y,z,reflectivity\n,,,\n{TABLE},,,\n"),
        ("a.csv", ("x,y,z,i\n" + TABLE).replace(",", ";").replace(".", ",")),
        ("a.asc", "//X,Y,Z,Scalar_Intensity\n2\n" + TABLE),
        ("a.csv", '"intensity","Points:0","Points:1","Points:2"\n40,1.5,2,-3\n80,5,6.25,7'),
    ],
)
def test_clouds_as_text_however_they_were_saved(name, text):
    put({name: text})
    assert read_points(name).tolist() == [[1.5, 2, -3, 40], [5, 6.25, 7, 80]]


def test_an_empty_cell_does_not_shift_a_points_values():
    put({"a.csv": "x,y,z,intensity\n1,2,3,4\n1,,3,4\n"})
    with pytest.raises(InputError, match=r"a\.csv"):
        read_points("a.csv")


def test_npz_archives():
    points = street()
    np.savez("one.npz", points)
    np.savez_compressed("parts.npz", xyz=points[:, :3], intensity=points[:, 3], pose=np.eye(4))
    np.savez("fields.npz", **dict(zip(XYZI, points.T, strict=True)))
    for name in ("one", "parts", "fields"):
        assert np.array_equal(read_points(f"{name}.npz"), points)
    np.savez("two.npz", front=points, rear=points)
    with pytest.raises(InputError, match="holds front, rear"):
        read_points("two.npz")


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply_as_pcl_and_scanners_write_it(form):
    points = street()[:50]
    header = f"ply\r\nformat {form} 1.0\r\ncomment Caf\xe9\r\nelement vertex 50\r\n"
    header += "".join(f"property float {name}\r\n" for name in ("X", "Y", "Z", "Intensity"))
    header += "element face 0\r\nelement camera 1\r\nproperty float view_px\r\nend_header\r\n"
    lines = "".join(" ".join(map(str, row)) + "\r\n" for row in points.tolist()) + "0\r\n"
    values = np.append(points, 0).astype(">f4" if "big" in form else "<f4")
    body = lines.encode() if form == "ascii" else values.tobytes()
    Path("scan.ply").write_bytes(header.encode("latin-1") + body + b"\n")
    assert np.array_equal(read_points("scan.ply"), points)


def write_las(path, points, crs=None, units=1.0, version="1.4"):
    header = laspy.LasHeader(point_format=6 if version == "1.4" else 1, version=version)
    header.scales = [1e-4] * 3
    if crs is not None:
        header.add_crs(pyproj.CRS(crs))
    file = laspy.LasData(header)
    file.xyz, file.intensity = points[:, :3] / units, points[:, 3] * 255
    file.write(path)


@pytest.mark.parametrize(
    ("crs", "units", "version"),
    [
        ("EPSG:2227", 1200 / 3937, "1.4"),
        ("EPSG:2227", 1200 / 3937, "1.2"),
        ("EPSG:26910+6360", np.array([1, 1, 1200 / 3937]), "1.4"),
        ("EPSG:25832", 1.0, "1.4"),
    ],
)
def test_a_las_files_units_come_from_its_crs(crs, units, version):
    write_las("scan.las", street(), crs, units, version)
    np.testing.assert_allclose(read_points("scan.las")[:, :3], street()[:, :3], atol=1e-4)
