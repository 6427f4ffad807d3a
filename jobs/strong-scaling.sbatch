#!/usr/bin/env bash
# One matrix on more and more of the allocation. Edit the settings, then: sbatch jobs/strong-scaling.sbatch
# --mem=0 asks for all of the node's memory.
#SBATCH --job-name=mpinmf-scaling
#SBATCH --nodes=1
#SBATCH --ntasks=24
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=01:00:00

input=mesh:500x500
options=(-k 256 --iterations 20 --methods global,multifrontal)
ranks=1,2,4,8,12,24
output=scaling-$SLURM_JOB_ID
launcher='mpirun --bind-to core -n {ranks}'
run=$SLURM_SUBMIT_DIR/scripts/run # run=env uses the environment that is already active
study=$SLURM_SUBMIT_DIR/scripts/scaling.py
# End of the settings.

exec "$run" python "$study" "${options[@]}" --ranks="$ranks" --launcher="$launcher" --output="$output" -- "$input"
