checkpoint: ???
input: ??? # a .bin, .npy or .pcd file, or a folder of them
output: null
device: cpu
precision: fp32 # or bf16, fp16
flip: false # average over mirror images
score_threshold: null # by default, the checkpoint's
columns: null # what .bin and .npy files hold; by default, what the training data held
pictures: true
trust: null # import paths of the local classes that the checkpoint may build
config_dir: null
