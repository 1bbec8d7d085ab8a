"""A board on which compiled code posts jobs, for threads that wait in compiled code too.

Waking a Python thread takes as long as a small job. A helper that watches the board starts within
a microsecond. The leader takes pieces as well, so it never waits for a helper to arrive.
"""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.extending import intrinsic
from numpy.typing import NDArray

from widemargin.compute.jit import inline
from widemargin.compute.lanes import aligned_zeros
from widemargin.compute.target import has_pause

Board: TypeAlias = NDArray[np.int64]

# Places on the board, a cache line apart: the threads that are wanted (0 once it is closed), the
# pieces that nobody has taken, those that are not finished, and the job.
THREADS, UNTAKEN, UNFINISHED, JOB = 0, 8, 16, 24
JOB_WORDS = 128
IDLE_LOOKS = 40_000  # about a millisecond, after which a helper leaves the core to others


def new_board() -> Board:
    """Return a board without helpers."""
    return aligned_zeros(JOB + JOB_WORDS, np.int64)


def abandon(board: Board) -> None:
    """Release a leader that waits for a piece which has failed."""
    board[UNFINISHED] = -(2**40)


@inline
def post(board: Board, job: Any, pieces: int) -> None:
    """Offer a job, whose arrays must live until `wait_for_all` has returned."""
    _write_job(board, job)
    _exchange(board, UNFINISHED, pieces)
    _exchange(board, UNTAKEN, pieces)


@inline
def take(board: Board, patient: bool) -> int:
    """Claim a piece, and return its number. It is −1 if there is none, even after any waiting."""
    left = 0
    for _ in range(IDLE_LOOKS if patient else 1):
        left = _add(board, UNTAKEN, -1) if _look(board, UNTAKEN) > 0 else 0
        if left > 0 or not _look(board, THREADS):
            break
        _pause()
    return max(left, 0) - 1


@inline
def finish(board: Board) -> None:
    """Report a piece as done."""
    _add(board, UNFINISHED, -1)


@inline
def wait_for_all(board: Board) -> None:
    """Return when every piece of the job is done."""
    while _look(board, UNFINISHED) > 0:
        _pause()


def _address(context: Any, builder: Any, signature: Any, arguments: Any, place: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, arguments[0]).data, [place]
    )


def _atomic(operation: str) -> Any:
    """Define an indivisible change of board[place] by a value, which returns what was there."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, arguments[1])
        return builder.atomic_rmw(operation, address, arguments[2], "seq_cst")

    def change(typing: Any, board: Any, place: Any, value: Any) -> Any:
        return types.int64(board, types.int64, types.int64), generate

    return intrinsic(change)


_add, _exchange = _atomic("add"), _atomic("xchg")


@intrinsic
def _look(typing: Any, board: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, arguments[1])
        return builder.load_atomic(address, "acquire", 8, typ=ir.IntType(64))

    return types.int64(board, types.int64), generate


@intrinsic
def _pause(typing: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> None:
        if has_pause():
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(
                cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), []
            )

    return types.void(), generate


def _job_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = arguments[1].type
    assert context.get_abi_sizeof(kind) <= 8 * JOB_WORDS
    address = _address(context, builder, signature, arguments, ir.IntType(64)(JOB))
    return builder.bitcast(address, kind.as_pointer())


@intrinsic
def _write_job(typing: Any, board: Any, job: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], _job_address(context, builder, signature, arguments))

    return types.void(board, job), generate


@intrinsic
def posted_job(typing: Any, board: Any, like: Any) -> Any:
    """Return the job of which a piece has just been claimed. It must have the type of `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _job_address(context, builder, signature, arguments)
        job = builder.load(address, typ=arguments[1].type)
        return imputils.impl_ret_borrowed(context, builder, like, job)

    return like(board, like), generate
