checkpoint: ??? # mmdetection3d's .pth file
output: null # the file to write
