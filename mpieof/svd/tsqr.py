"""QR of a tall matrix whose rows are spread over the ranks (Demmel et al. 2012, TSQR).

Each rank factors its block, and the R factors are merged in pairs up a binomial tree. So a message
is one small factor, and no rank receives more than log₂(ranks) of them. A rank may have fewer rows
than there are columns, or none.
"""

import numpy as np

from mpieof.parallel.pieces import slices
from mpieof.parallel.team import Team

# Cholesky's R is ten times quicker to find than Householder's, but loses the square of the
# condition number (of the block with unit columns).
CHOLESKY_CONDITION = 16
CACHED_ROWS = 2048


def r_factor(team: Team, block: np.ndarray) -> np.ndarray:
    """On rank 0 the R of the whole matrix, which has its singular values."""
    r = _cholesky_r(block)
    if r is None:
        r = block[:0].astype(np.result_type(block, float))
        for part in slices(len(block), max(CACHED_ROWS, 4 * block.shape[1])):
            r = np.asarray(np.linalg.qr(np.vstack([r, block[part]]), mode="r"))
    parent, children = _family(team)
    for child in children:
        r = np.asarray(np.linalg.qr(np.vstack([r, team.receive(child)]), mode="r"))
    if not team.is_root:
        team.send(r, parent)
    return r


def tsqr(team: Team, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """This rank's rows of Q, and R. Q has min(rows, columns) columns."""
    own = _cholesky_r(block)
    implicit = own is not None  # then the block's own Q is block·R⁻¹, which is never formed
    if own is None:
        block, own = np.linalg.qr(block)
    parent, children = _family(team)
    r, merges = own, []
    for child in children:
        q, merged = np.linalg.qr(np.vstack([r, team.receive(child)]))
        merges.append((child, q[: len(r)], q[len(r) :]))
        r = merged
    # On the way down, `share` turns the Q of this rank's subtree into its rows of the whole Q.
    if team.is_root:
        share = np.eye(len(r))
    else:
        team.send(r, parent)
        share = team.receive(parent)
    for child, mine, theirs in reversed(merges):
        team.send(theirs @ share, child)
        share = mine @ share
    if implicit:
        share = np.linalg.solve(own, share)
    return block @ share.astype(block.dtype), team.broadcast(r)


def _family(team: Team) -> tuple[int, list[int]]:
    """This rank's parent, which lacks its lowest bit, and its children, which add a lower one."""
    lowest = team.rank & -team.rank or team.size
    steps = (2**level for level in range(team.size.bit_length()))
    children = [team.rank + step for step in steps if step < min(lowest, team.size - team.rank)]
    return team.rank - lowest, children


def _cholesky_r(block: np.ndarray) -> np.ndarray | None:
    """R from the block's Gram matrix, if that is accurate."""
    gram = np.zeros((block.shape[1],) * 2, np.result_type(block, float))
    for part in slices(len(block), CACHED_ROWS):
        rows = block[part].astype(gram.dtype, copy=False)
        gram += rows.conj().T @ rows
    norms = np.sqrt(np.diag(gram).real)
    if norms.min() < np.finfo(block.dtype).tiny ** 0.4:  # squares near underflow
        return None
    gram /= np.outer(norms, norms)
    values = np.linalg.eigvalsh(gram)
    if values[-1] > CHOLESKY_CONDITION**2 * values[0]:
        return None
    return np.linalg.cholesky(gram).conj().T * norms
