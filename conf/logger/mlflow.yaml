# Needs the extra `mlflow`.
mlflow:
  _target_: pytorch_lightning.loggers.MLFlowLogger
  tracking_uri: null # MLFLOW_TRACKING_URI, or else MLflow's database in the working folder
  experiment_name: pillars
  run_name: null # after the run's folder
