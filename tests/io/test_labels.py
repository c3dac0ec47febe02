import json
import math
from pathlib import Path

import numpy as np
import pytest

from pillars import InputError, read_points
from pillars.geometry import points_in_boxes
from pillars.io.labels import read_labels, read_table

NAMES = ["Car", "traffic cone"]
BOXES = [[12.5, -3.25, -0.9, 4.1, 1.7, 1.5, 0.3], [5, 2, -1.5, 0.4, 0.4, 0.7, -2]]
HEADER = "class,x,y,z,length,width,height,yaw\n"
ROWS = "Car,12.5,-3.25,-0.9,4.1,1.7,1.5,0.3\ntraffic cone,5,2,-1.5,0.4,0.4,0.7,-2\n"
PLAIN = "12.5 -3.25 -0.9 4.1 1.7 1.5 0.3 Car\n5 2 -1.5 0.4 0.4 0.7 -2 traffic cone\n"
AS_SAVED = {
    "clean": HEADER + ROWS,
    "no header": ROWS,
    "semicolons and decimal commas": (HEADER + ROWS).replace(",", ";").replace(".", ","),
    "tabs": (HEADER + ROWS).replace(",", "\t"),
    "a title and empty rows": f"Site 4, March,,,,,,\n\n{HEADER},,,,,,,\n{ROWS}\n\n",
    "a row of totals": HEADER + ROWS + "Total,17.5,-1.25,-2.4,4.5,2.1,2.2,-1.7\n",
    "Excel's hint": f"sep=,\n{HEADER}{ROWS}",
    "a BOM and CRLF": "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n"),
    "capitals and spaces": HEADER.upper().replace(",", ", ") + ROWS.replace(",", " , "),
    "quoted decimal commas": HEADER + 'Car,"12,5","-3,25","-0,9","4,1","1,7","1,5","0,3"\n'
    'traffic cone,5,2,"-1,5","0,4","0,4","0,7",-2\n',
    "other names, order and units": "Heading (deg),cx,cy,cz,h,w,l [cm],score,Label\n"
    f"{math.degrees(0.3)},12.5,-3.25,-0.9,1.5,1.7,410,1,Car\n"
    f"{math.degrees(-2)},5,2,-1.5,0.7,0.4,40,1,traffic cone\n",
    "OpenPCDet": PLAIN,
    "OpenPCDet with a comment": "# format: [x y z dx dy dz heading_angle category_name]\n"
    + PLAIN.replace("traffic cone", '"traffic cone"'),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_gives_the_same_boxes_however_it_was_saved(form):
    Path("a.csv").write_bytes(AS_SAVED[form].encode())
    labels = read_labels(Path("a.csv"))
    np.testing.assert_allclose(labels.boxes(), BOXES)
    assert labels.names == NAMES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ROWS.replace("12.5", "12,5"), "line 2.*decimal comma"),
        (HEADER + ROWS.replace("12.5", '"1,250"'), "decimals or thousands"),
        (HEADER + ROWS.replace("4.1", "-4.1"), "above zero"),
        (HEADER + ROWS.replace("4.1", "nan"), "not finite"),
        (HEADER + ROWS.replace("4.1", ""), "a value is missing"),
        (HEADER.replace("yaw", "turn") + ROWS, "no column named yaw"),
        ("Car 0 0 1.8 387 181 423 203 1.6 1.8 3.6 -16.5 2.3 58.4 1.5\n", "dataset=kitti"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(Path("a.csv")).boxes()


def test_one_table_can_hold_many_frames_and_empty_ones():
    rows = "".join(f"a.pcd,{row}\n" for row in ROWS.splitlines())
    Path("labels.csv").write_text(f"file,{HEADER}{rows}b.pcd,,,,,,,,\n")
    assert {k: v.names for k, v in read_table(Path("labels.csv")).items()} == {
        "a.pcd": NAMES,
        "b.pcd": [],
    }


def test_labelclouds_unit_is_never_guessed():
    xyz, sizes = dict.fromkeys("xyz", 1), dict.fromkeys(["length", "width", "height"], 1)
    box = {"name": "cart", "centroid": xyz, "dimensions": sizes, "rotations": {"z": 3}}
    Path("a.json").write_text(json.dumps({"objects": [box]}))
    with pytest.raises(InputError, match="degrees or radians"):
        read_labels(Path("a.json"))
    Path("_classes.json").write_text('{"format": "centroid_abs"}')
    assert read_labels(Path("a.json")).boxes()[0, 6] == pytest.approx(math.radians(3))


@pytest.mark.parametrize("tool", ["labelcloud", "openpcdet", "sustechpoints"])
def test_real_labels_hold_their_points(data, tool):
    files = [file for file in (data / "custom" / tool).glob("label*/*") if file.stem != "_classes"]
    assert files
    for file in files:
        (cloud,) = (data / "custom" / tool).glob(f"*/{file.stem}.[pn]*")
        held = points_in_boxes(read_points(cloud), read_labels(file).boxes()).sum(1)
        assert held.min() > 0 and np.median(held) > 30, (file, held)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            f"id,{HEADER}" + "".join(f"#{n},{row}\n" for n, row in enumerate(ROWS.splitlines())),
            NAMES,
        ),
        (HEADER + ROWS.replace("Car", "#1 crane"), ["#1 crane", NAMES[1]]),
        (ROWS.replace("Car", "#1 crane"), ["#1 crane", NAMES[1]]),
        (
            f"x,y,w,h,class,cx,cy,cz,dx,dy,dz,yaw\n{ROWS}".replace("\n", "\n640,200,80,50,", 2),
            NAMES,
        ),
        (f"type,object_{HEADER}{ROWS}".replace("\n", "\ncuboid,", 2), NAMES),
        (HEADER.replace("class", "class_id").replace("yaw", "theta") + ROWS, NAMES),
    ],
)
def test_rows_and_columns_that_look_like_others(text, names):
    Path("a.csv").write_text(text)
    labels = read_labels(Path("a.csv"))
    np.testing.assert_allclose(labels.boxes(), BOXES)
    assert labels.names == names


IN_MM = "class,x (mm),y (mm),z (mm),l (mm),w (mm),h (mm),yaw\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ROWS.replace("Car", "#N/A"), "line 2: the box has no class, only #N/A"),
        (HEADER + ROWS.replace("12.5", "#REF!"), "'#REF!' is not a number"),
        (HEADER.replace("class", "type") + ROWS.replace("Car", "cuboid"), "cuboid is a shape"),
        (f"cx,cy,cz,{HEADER}1,2,3,{ROWS}", "both x, y, z and cx, cy, cz"),
        (IN_MM + 'Car,"10,500","2,000",-900,"4,000","1,800","1,500",0', "decimals or thousands"),
        (IN_MM + "Car,10.500,2.000,-900,4.000,1.800,1.500,0.1", "decimals or thousands"),
    ],
)
def test_a_clash_or_a_missing_value_is_named(text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(Path("a.csv")).boxes()


@pytest.mark.parametrize(
    "text", [f"{HEADER}# {ROWS}", f"{HEADER}#{ROWS}", f"#{PLAIN}", f"# {PLAIN}"]
)
def test_a_row_that_is_commented_out_is_counted(text):
    Path("a.csv").write_text(text)
    labels = read_labels(Path("a.csv"))
    assert (labels.names, labels.problems, len(labels.skipped)) == (NAMES[1:], [], 1)
