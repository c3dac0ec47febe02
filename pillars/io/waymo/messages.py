"""The parts of Waymo's protocol buffers that Pillars uses, declared at run time."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Message -> "type name number" per field; * marks a repeated one. Enums are read as int32, and
# a matrix's packed floats as the bytes that they are on the wire.
_SCHEMA = {
    "Shape": "*int32 dims 1",
    "Matrix": "bytes data 1, Shape shape 2",
    "Transform": "*double transform 1",
    "LaserCalibration": "int32 name 1, *double beam_inclinations 2, double beam_inclination_min 3,"
    " double beam_inclination_max 4, Transform extrinsic 5",
    "Context": "string name 1, *LaserCalibration laser_calibrations 3",
    "RangeImage": "bytes range_image_compressed 2, bytes camera_projection_compressed 3,"
    " bytes range_image_pose_compressed 4",
    "Laser": "int32 name 1, RangeImage ri_return1 2, RangeImage ri_return2 3",
    "Box": "double center_x 1, double center_y 2, double center_z 3, double length 5,"
    " double width 4, double height 6, double heading 7",
    "Metadata": "double speed_x 1, double speed_y 2, double speed_z 5",
    "Label": "Box box 1, Metadata metadata 2, int32 type 3, string id 4,"
    " int32 detection_difficulty_level 5, int32 num_lidar_points_in_box 7",
    "Polygon": "*double x 1, *double y 2",
    "Frame": "Context context 1, int64 timestamp_micros 2, Transform pose 3, *Laser lasers 5,"
    " *Label laser_labels 6, *Polygon no_label_zones 7",
    "Object": "Label object 1, float score 2, bool overlap_with_nlz 3, string context_name 4,"
    " int64 frame_timestamp_micros 5",
    "Objects": "*Object objects 1",
    "Submission": "int32 task 1, string unique_method_name 2, *string authors 3,"
    " string affiliation 4, string description 5, string method_link 6,"
    " int32 number_past_frames_exclude_current 9, int32 number_future_frames_exclude_current 10,"
    " bytes inference_results 11, int32 sensor_type 12, string account_name 13,"
    " *int32 object_types 14",
}

BOX_FIELDS = ("center_x", "center_y", "center_z", "length", "width", "height", "heading")


def _declare() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="waymo.proto", package="waymo")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for kind, field_name, number in map(str.split, fields.split(",")):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            if (kind := kind.lstrip("*")) in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".waymo.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _declare()
Frame, Matrix, Objects, Submission = (
    _CLASSES[f"waymo.{name}"] for name in ("Frame", "Matrix", "Objects", "Submission")
)
