# Lightning's Trainer arguments. The others can be set too, with no `+`.
accelerator: auto # CUDA if there is one, or else the CPU
devices: 1
num_nodes: 1
precision: auto # bf16-mixed where the hardware has it, or else 32-true
max_epochs: ${dataset.recipe.epochs}
gradient_clip_val: ${dataset.recipe.clip}
sync_batchnorm: auto # if a device has fewer frames at a time than the recipe's, or than 4
check_val_every_n_epoch: ${oc.select:dataset.recipe.val_every,1}
num_sanity_val_steps: 1 # tries the metric before the first epoch
log_every_n_steps: 10
enable_progress_bar: true
enable_model_summary: false
