defaults: [_clouds, _self_]

output: null # a new folder; by default, one under ./outputs
device: cpu # or cuda
precision: fp32 # or bf16, fp16, int8; int8 is calibrated on the first 16 clouds
compile: false # one static graph, for a GPU
flip: false # average over mirror images

pictures: true # draw each cloud with its boxes
rerun: false # also write recording.rrd, for the Rerun viewer
prelabel: null # sustechpoints, labelcloud or supervisely (CVAT too): also write frames and labels for that tool
