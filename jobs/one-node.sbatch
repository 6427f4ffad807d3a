#!/usr/bin/env bash
# One node, 24 ranks of one thread. Edit the settings, then: sbatch jobs/one-node.sbatch
#SBATCH --job-name=mpinmf
#SBATCH --nodes=1
#SBATCH --ntasks=24
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00

input=mesh:300x300
options=(-k 256)
output=result-$SLURM_JOB_ID.h5
launcher=(mpirun --bind-to core -n "$SLURM_NTASKS")
run=$SLURM_SUBMIT_DIR/scripts/run # run=env uses the environment that is already active
# End of the settings.

exec "$run" "${launcher[@]}" python -m mpinmf fit "${options[@]}" --output="$output" -- "$input"
