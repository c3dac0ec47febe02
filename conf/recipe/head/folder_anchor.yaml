# @package _global_
head: { grouped: null, smooth_l1_beta: 0.02, iou_weight: 1.0, scores_overlap: true, nms: { iou: 0.1, vote: true } }
