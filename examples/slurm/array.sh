#!/bin/bash
#SBATCH --time=02:00:00
#SBATCH --cpus-per-task=1
#SBATCH --requeue
exec evalkit run "$1" --index "$((SLURM_ARRAY_TASK_ID + ${2:-0}))"
