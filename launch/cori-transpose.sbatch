#!/bin/bash
# The transpose on Cori's Haswell nodes. Activate mpieof's environment first.
#   sbatch launch/cori-transpose.sbatch BASE -o A.parquet --labels NAMES.txt
#SBATCH --job-name=mpieof-transpose
#SBATCH --constraint=haswell
#SBATCH --qos=regular
# These hold an archive of 10 TB in memory. `mpieof plan --transpose BASE` sizes yours.
#SBATCH --nodes=120
#SBATCH --ntasks-per-node=16
# Slurm counts hardware threads: four of them are two cores.
#SBATCH --cpus-per-task=4
#SBATCH --time=02:00:00

export OMP_NUM_THREADS=2
exec srun -K1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores \
    python -m mpieof transpose "$@"
