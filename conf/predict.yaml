defaults: [_clouds, _self_]

output: null # a new folder; by default, one under ./outputs
device: cpu # or cuda
precision: fp32 # or bf16, fp16, int8; int8 is calibrated on the first 16 clouds
compile: false # one static graph, for a GPU
flip: false # average over mirror images

pictures: true # draw each cloud with its boxes
rerun: false # also write recording.rrd, for the Rerun viewer
prelabel: null # sustechpoints, labelcloud or supervisely (CVAT too): also write frames and labels for that tool

# A recording's times and poses. predict needs them only for a model that merges sweeps.
poses: null # a KITTI or TUM file, fixed, or scans; by default a bag's tf or odometry, or else the scans
rate: null # frames a second; by default the times are those of the messages or the names, or else 10
sweeps: null # clouds to merge; by default, as many as the model was trained on
