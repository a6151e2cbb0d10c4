#!/bin/bash
#SBATCH --time=02:00:00
#SBATCH --cpus-per-task=1
#SBATCH --requeue
# From the workspace:  sbatch --array="$(evalkit jobs NAME --json | jq -r .array)" array.sh NAME
# Afterwards:          evalkit ingest NAME
exec evalkit run "$1" --index "$SLURM_ARRAY_TASK_ID"
