format: ??? # kitti, nuscenes, waymo or folder
output: null # a new folder; by default, one under ./outputs
train: 8 # scenes in the training split
val: 2 # in the validation split
test: 1 # in the test split
frames: 4 # labelled frames per scene
radius: 22 # metres from the vehicle within which things are placed
resolution: null # as a share of the real sensor's columns; by default 0.5, or 0.2 for Waymo
version: 1 # Waymo's: 1 for TFRecords, 2 for Parquet
seed: 0 # of the scenes
