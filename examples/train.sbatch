#!/bin/bash
# Usage: sbatch examples/train.sbatch dataset=nuscenes dataset.root=/data/nuscenes
# Build the caches first, without holding GPUs: pillars prepare <the same settings>
#SBATCH --job-name=pillars
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
# Five minutes before the limit the run saves and requeues itself, and then resumes its own folder.
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

srun pillars train \
    trainer.num_nodes="$SLURM_JOB_NUM_NODES" \
    trainer.devices="$SLURM_NTASKS_PER_NODE" \
    "$@"
