_target_: pillars.backbones.PyramidBackbone
channels: [64, 128, 256]
layers: [4, 6, 6]
strides: [2, 2, 2]
output_channels: 128
output_stride: 2
top_down: false # a feature pyramid, in which each map keeps its stride
