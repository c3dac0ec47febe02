# @package _global_
encoder: { channels: [64, 64] }
