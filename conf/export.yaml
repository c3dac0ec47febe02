defaults: [_clouds, _self_]

input: null # your sensor's clouds: their fit is built in, and the first 4 check the export
output: null # the file to write; for Autoware, a folder
target: onnx # or tensorrt, autoware
precision: null # fp32, int8 for onnx, or fp16 for the others; by default fp16 only for TensorRT
skip_ground: true # for onnx; false keeps the convolutions dense, as a GPU wants
reference: null # also write the clouds and PyTorch's boxes to this .npz file

capacity: null # TensorRT's most points; by default 131,072, or 524,288 with sweeps
candidates: 1024 # TensorRT's most boxes per class group before NMS
