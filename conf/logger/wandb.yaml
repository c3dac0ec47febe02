# Needs the extra `wandb`. Lightning's other arguments can be added, as in +logger.wandb.entity=TEAM.
wandb:
  _target_: pytorch_lightning.loggers.WandbLogger
  save_dir: null # the run's folder
  project: pillars
  name: null # after the run's folder
  offline: false
