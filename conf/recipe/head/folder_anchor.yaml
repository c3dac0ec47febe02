# @package _global_
head: { grouped: null, smooth_l1_beta: 0.02, scores_overlap: true, nms: { iou: 0.1 } }
