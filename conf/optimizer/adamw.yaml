# Plain torch, at a constant rate unless `scheduler` is set. Any torch optimiser can be given so.
_target_: torch.optim.AdamW
_partial_: true
lr: ${dataset.recipe.lr}
weight_decay: 0.01
