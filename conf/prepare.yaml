# The settings of the training to come. `cache=` or `output=` names the folder to build in.
defaults:
  - train
  - _self_
