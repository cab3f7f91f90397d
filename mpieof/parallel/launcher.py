"""What the environment says about how this process was started, before MPI can be asked."""

import os
import re
import select

from mpieof.errors import InputError

OVERRIDE = "MPIEOF_MPI"
# A launcher kills all ranks once one has ended, so the others give rank 0 this long to finish.
GRACE_SECONDS = 2.0

_PREFIXES = ("PMI", "OMPI_", "MPI_LOCAL", "MPIRUN_", "MV2_", "SLURM_STEP", "PALS_", "ALPS_")
# In these lists Slurm comes last, since another launcher may run within one of its steps.
_SIZE = ("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK = ("OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
# Each of these is set by a launcher other than srun.
_RANKS_ON_NODE = (
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "PALS_LOCAL_SIZE",
)
# Each of these is set by a launcher that may not state the job's size.
_SIZE_UNKNOWN = ("PALS_RANKID", "ALPS_APP_PE", "PMI_ID")


def _numbers(*names: str) -> list[int]:
    """The values of those variables that hold a number."""
    return [int(value) for name in names if (value := os.environ.get(name, "")).isdecimal()]


def first_number(*names: str, default: int) -> int:
    """The value of the first of these variables that holds a number."""
    return next(iter(_numbers(*names)), default)


def needs_mpi(started: bool = False) -> bool:
    """Whether to use MPI. `started` says that the calling program has already started it.

    A launcher's variables do not prove that MPI can start. They are inherited by every command of
    a shell and by every child, and only the first of those could join the job.
    """
    if choice := os.environ.get(OVERRIDE):
        if choice not in ("yes", "no"):
            raise InputError(f"{OVERRIDE} is {choice!r}. Set it to yes or no, or unset it.")
        return choice == "yes"
    if started or any(name in os.environ for name in _SIZE_UNKNOWN):
        return True
    if _typed_into_slurm_shell():
        return False
    if sizes := _numbers(*_SIZE):
        return max(sizes + _numbers(*_RANKS_ON_NODE)) > 1
    return any(name.startswith(_PREFIXES) for name in os.environ)


def _typed_into_slurm_shell() -> bool:
    """Whether this is a command in the shell of `srun --pty`, whose other tasks do not run it.

    Such a shell gives each command a process group of its own, which a script does not.
    """
    if "SLURM_PTY_PORT" not in os.environ or _numbers(*_RANKS_ON_NODE):
        return False
    try:
        return os.getpgid(first_number("SLURM_TASK_PID", default=0)) != os.getpgrp()
    except OSError:  # a container hides the task
        return False


def require_connection() -> None:
    """Refuse to start MPI if the socket that leads to the launcher is closed, since it would crash.

    MPICH's and Slurm's launchers give each task one socket, which serves one program.
    """
    other_means = any(name.startswith(("OMPI_COMM", "PMIX_RANK", "PALS_")) for name in os.environ)
    if other_means or os.environ.get(OVERRIDE) or not (sockets := _numbers("PMI_FD")):
        return
    closed = select.poll()
    closed.register(sockets[0], select.POLLHUP)
    if closed.poll(0):
        raise InputError(
            f"this process cannot join the launcher's {size()} ranks: an earlier command or a "
            "parent process has used the connection. Give each command its own srun or mpirun, "
            f"or set {OVERRIDE}=no to run it as one process."
        )


def size() -> int:
    """How many processes the launcher has started, or 1 if it does not say."""
    return first_number(*_SIZE, default=1)


def rank() -> int:
    """This process's number among them."""
    return first_number(*_RANK, default=0) if size() > 1 else 0


def ranks_on_node() -> int:
    """How many of them are on this node."""
    return first_number(*_RANKS_ON_NODE, default=0) or _slurm_tasks_on_node()


def _slurm_tasks_on_node() -> int:
    """This node's entry in a list such as "16(x59),8", which is 16 on 59 nodes and 8 on one."""
    if _typed_into_slurm_shell():
        return 1
    node, listed = first_number("SLURM_NODEID", default=0), 0
    entries = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    for tasks, nodes in entries:
        listed += int(nodes or 1)
        if node < listed:
            return int(tasks)
    return 1
