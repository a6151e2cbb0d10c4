#!/bin/bash
#SBATCH --time=02:00:00
#SBATCH --cpus-per-task=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120

# --sealed runs the registered code, so you can go on editing while jobs wait in the queue.
evalkit run "$1" --sealed --index "$((SLURM_ARRAY_TASK_ID + ${2:-0}))" &
job=$!
stop() {
    kill -TERM "$job"
    wait "$job"
    status=$?
}
# SLURM requeues a job that it pre-empts, but not one that runs out of time. USR1 warns of that.
trap 'stop; exit $status' TERM
# A run that cannot resume would start afresh for ever, so the restarts are limited.
requeue() {
    if [ $status != 0 ] && [ "${SLURM_RESTART_COUNT:-0}" -lt "${MOST_RESTARTS:-20}" ]; then
        scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
    fi
}
trap 'stop; requeue; exit $status' USR1
wait "$job"
