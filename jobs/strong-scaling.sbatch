#!/usr/bin/env bash
# One matrix on more and more of the allocation. Edit the settings, then: sbatch jobs/strong-scaling.sbatch
#SBATCH --job-name=mpinmf-scaling
#SBATCH --nodes=1
#SBATCH --ntasks=24
#SBATCH --exclusive
#SBATCH --time=01:00:00

input=powerlaw:200000x50000
options=(-k 64 --iterations 20 --methods global --solvers hals)
ranks=1,2,4,8,12,24
output=scaling-$SLURM_JOB_ID
launcher='mpirun -n {ranks}'
run=$SLURM_SUBMIT_DIR/scripts/run # run=env uses the environment that is already active
study=$SLURM_SUBMIT_DIR/scripts/scaling.py
# End of the settings.

exec "$run" python "$study" "${options[@]}" --ranks="$ranks" --launcher="$launcher" --output="$output" -- "$input"
