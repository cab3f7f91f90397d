#!/bin/bash
# The transpose on Perlmutter. Activate mpieof's environment first.
#   sbatch -A PROJECT launch/perlmutter-transpose.sbatch BASE -o A.parquet --labels NAMES.txt
#SBATCH --job-name=mpieof-transpose
#SBATCH --constraint=cpu
#SBATCH --qos=regular
# These hold an archive of 10 TB in memory. `mpieof plan --transpose BASE` sizes yours.
#SBATCH --nodes=36
#SBATCH --ntasks-per-node=128
# Slurm counts hardware threads: two of them are one core.
#SBATCH --cpus-per-task=2
#SBATCH --time=02:00:00

export OMP_NUM_THREADS=1
exec srun -K1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores \
    python -m mpieof transpose "$@"
