#!/usr/bin/env bash
# Several nodes, ranks times threads. Edit the settings, then: sbatch jobs/several-nodes.sbatch
# Each rank runs --cpus-per-task threads; times --ntasks-per-node, that should be a node's cores.
#SBATCH --job-name=mpinmf
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=6
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00

input=powerlaw:1000000x100000
options=(-k 128 --method global)
output=result-$SLURM_JOB_ID.h5
launcher=(srun --mpi=pmi2)        # --mpi=pmix for Open MPI
run=$SLURM_SUBMIT_DIR/scripts/run # run=env uses the environment that is already active
# Slurm's PMI-2 can garble the long addresses of UCX, which scripts/run's MPICH prefers. Omit for another MPI.
export MPIR_CVAR_CH4_NETMOD=ofi
# End of the settings.

# Some versions of srun do not inherit --cpus-per-task, and some leave the other ranks running when one dies.
exec "$run" "${launcher[@]}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --kill-on-bad-exit \
    python -m mpinmf fit "${options[@]}" --output="$output" -- "$input"
