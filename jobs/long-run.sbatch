#!/usr/bin/env bash
# A run that saves before the time limit and requeues itself until it is done.
# Edit the settings, then: sbatch jobs/long-run.sbatch
# The number in --signal is how many seconds before the limit it starts to save.
#SBATCH --job-name=mpinmf-long
#SBATCH --nodes=1
#SBATCH --ntasks=24
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

input=powerlaw:1000000x100000
options=(-k 256 --max-iter 100000 --checkpoint-every 900)
output=long-run.h5
checkpoint=long-run.checkpoint
launcher=(mpirun --bind-to core -n "$SLURM_NTASKS")
program=(python -m mpinmf)
run=$SLURM_SUBMIT_DIR/scripts/run # run=env uses the environment that is already active
# End of the settings.

saved_and_stopped=75
out_of_time=false

# A launcher may be a script around the real one, as Intel MPI's mpirun is. A signal would end the script alone.
beneath_scripts() {
    local process=$1 child
    while [[ $(readlink "/proc/$process/exe") == */@(|ba|da|k|z|c|tc)sh ]] && child=$(pgrep -n -P "$process"); do
        process=$child
    done
    echo "$process"
}

# The shell runs a trap only between commands, or in `wait`.
"$run" "${launcher[@]}" "${program[@]}" fit "${options[@]}" \
    --checkpoint="$checkpoint" --output="$output" -- "$input" &
launched=$!
trap 'signalled=true out_of_time=true; kill -USR1 "$(beneath_scripts "$launched")"' USR1
# scancel and pre-emption signal the ranks themselves. The job has to last until they have saved.
trap 'signalled=true out_of_time=false' TERM

signalled=true
while $signalled; do
    signalled=false
    wait "$launched"
    status=$?
done

if ((status == saved_and_stopped)) && $out_of_time; then
    echo "Saved at the time limit; requeueing job $SLURM_JOB_ID."
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
