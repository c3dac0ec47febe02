# @package _global_
encoder: { channels: [32] }
