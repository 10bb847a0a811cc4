#!/bin/bash
# Change the paths, then: sbatch slurm.sbatch. A job that is submitted or queued again resumes.
#SBATCH --job-name=ctrain
#SBATCH --time=08:00:00
#SBATCH --cpus-per-task=8
#SBATCH --gres=gpu:1
#SBATCH --signal=B:TERM@300
#SBATCH --dependency=singleton
#SBATCH --requeue
#SBATCH --open-mode=append

# With exec, the script itself gets Slurm's signal. The card is this job's alone, so it may take nearly all of it.
exec ctrain-nightly --time 7h45m --out "$HOME/nightly" "$HOME"/nets/*.ini -- --gpu-memory-fraction 0.95
