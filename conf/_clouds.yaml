# What the commands share that run a checkpoint on point files.
defaults: [_sensor, _self_]

checkpoint: ??? # a file, or a published model such as kitti
input: ??? # a point file, a ROS bag or an MCAP file, or a folder of them
score_threshold: null # the lowest score to report; by default, the checkpoint's

columns: null # what files with no header hold; by default, what the training data held
dtype: null # of .bin files: float16, float32 or float64; likewise
topic: null # a bag's, if several have clouds
painting: # where a painted model gets its class scores
  _target_: pillars.datamodules.painted_files.FilePainter
  maps: null # a painted model's score maps; by default, the folder `scores` in the dataset's root
  segmenter: null # or the import path of a function from an image to scores
  classes: null # the names of their channels; by default, the model's
  cache: ${oc.env:PILLARS_CACHE,null} # for the index of nuScenes' cameras

trust: null # import paths of the local classes that the checkpoint may build
config_dir: null # a folder of your own modules
