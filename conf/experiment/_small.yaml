# @package _global_
# A reduced network, for trying a dataset on the CPU. It has no published score.
batch_size: 2
device_batch_size: 2
trainer: { max_epochs: 8, check_val_every_n_epoch: 4 }
optimizer: { lr: 0.008 }
encoder: { channels: [32] }
backbone: { channels: [32, 48, 64], layers: [2, 3, 3], strides: [1, 2, 2], output_channels: 32, output_stride: 1 }
head:
  nms: { iou: 0.1 }
