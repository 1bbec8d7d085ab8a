"""Share a block of kernel work among threads, by its columns."""

from typing import NamedTuple

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.board import THREADS, Board, finish, post, posted_job, take, wait_for_all
from widemargin.compute.jit import compiled, inline
from widemargin.kernels.blocks import Source
from widemargin.kernels.cache import Moves, apply_moves
from widemargin.kernels.panels import TILE_QUERIES, Scratch

PIECE_WORK = 2e4  # the least cycles in a piece, which hide the cost of claiming it
PIECES = 8  # for each thread: fewer finish unevenly, and more read cached rows in short runs


class Job(NamedTuple):
    """The arguments of `apply_moves`, and what it costs."""

    moves: Moves
    values: Floats
    ids: Indices
    gradient: Floats
    work: float  # cycles for each of the `ids`


@compiled
def work_on(source: Source, scratch: Scratch, board: Board, own: Job, leading: bool) -> None:
    """Do a job with any helpers at the board or, as a helper, take pieces of jobs like it."""
    job, alone = own, leading and not (board[THREADS] and len(own.ids) * own.work > 2 * PIECE_WORK)
    if leading and not alone:
        post(board, job, (len(job.ids) - 1) // _piece_columns(job, board) + 1)
    while (piece := 0 if alone else take(board, not leading)) >= 0:
        job = own if leading else posted_job(board, own)
        columns = len(job.ids) if alone else _piece_columns(job, board)
        some = slice(piece * columns, (piece + 1) * columns)
        values, gradient = job.values[some.start :], job.gradient[some]
        apply_moves(source, scratch, values, job.moves, job.ids[some], gradient)
        if alone:
            return
        finish(board)
    if leading:
        wait_for_all(board)


@inline
def _piece_columns(job: Job, board: Board) -> int:
    """Return the columns of one piece, which are whole tiles."""
    wanted = max(PIECE_WORK / (job.work + 1), len(job.ids) / (PIECES * board[THREADS]))
    return TILE_QUERIES * (1 + int(wanted / TILE_QUERIES))
