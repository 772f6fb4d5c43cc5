"""One source for SIMD and SIMT: kernels compute on vectors, 32 lanes wide on a CPU and 1 wide on a GPU.

Data lies in blocks of 32 values. A *piece* is the part of a block that one thread loads at once: all of it on
a CPU, one value on a GPU, where the 32 threads of a block work side by side.

On a CPU, vectors may use + - * /, `min`, `max`, `select` and comparisons. Quadrants aborts on a unary minus,
`-=`, `sqrt`, `abs`, `exp` and casts of a vector, even of a 3-vector; `-1 * v`, `magnitude` and `hypot` stand in.
It misreads single lanes of a comparison, so `any()` and `all()` are wrong; `highest` and `bits` are right.
"""

import inspect
from typing import TYPE_CHECKING, Any, TypeAlias

import quadrants as qd

# A Value is any scalar or vector in a kernel, passed as a copy. A Static is passed as it stands at compile time:
# a constant, or a list of values that the function may assign to.
if TYPE_CHECKING:
    Value: TypeAlias = Any
    Static: TypeAlias = Any
else:
    Value, Static = inspect.Parameter.empty, qd.template()
_Array: TypeAlias = qd.types.NDArray[None, 1]


@qd.func
def pieces(array: _Array) -> Value:
    """Pieces in a block."""
    return 32 // array.element_shape()[0]


@qd.func
def load(array: _Array, block: Value, part: Value) -> Value:
    return array[block * pieces(array) + part]


@qd.func
def store(array: _Array, block: Value, part: Value, value: Value) -> None:
    array[block * pieces(array) + part] = value


@qd.func
def store_row(array: _Array, row: Value, vectors: Static) -> None:
    """Store a list of equally long vectors end to end, as one row of a table."""
    width, length = qd.static(array.element_shape()[0], vectors[0].n)
    count = qd.static(len(vectors) * length // width)
    for piece in qd.static(range(count)):
        lanes = qd.static(range(piece * width, (piece + 1) * width))
        array[row * count + piece] = qd.Vector([vectors[i // length][i % length] for i in qd.static(lanes)])


@qd.func
def filled(array: _Array, value: Value) -> Value:
    """A vector as wide as the array's, with one value in every lane."""
    return qd.Vector.zero(qd.f32, array.element_shape()[0]) + value


@qd.func
def peek(array: _Array, at: Value) -> Value:
    """One value of an array, however it is cut into vectors."""
    if qd.static(len(array.element_shape()) == 0):
        return array[at]
    else:
        width = qd.static(array.element_shape()[0])
        return array[at >> qd.static(width.bit_length() - 1)][at & (width - 1)]


@qd.func
def poke(array: _Array, at: Value, value: Value) -> None:
    if qd.static(len(array.element_shape()) == 0):
        array[at] = value
    else:
        width = qd.static(array.element_shape()[0])
        array[at >> qd.static(width.bit_length() - 1)][at & (width - 1)] = value


@qd.func
def load_byte(words: _Array, piece: Value, byte: Value, like: _Array) -> Value:
    """One byte of each of a piece's integers, as floats."""
    values = filled(like, 0.0)
    for lane in range(values.n):  # not static: the compiler vectorises a loop, but not its unrolled form
        values[lane] = qd.f32((words[piece * values.n + lane] >> 8 * byte) & 255)
    return values


@qd.func
def shifted(array: _Array, blocks: Value, part: Value, step: Static, down: Static) -> Value:
    """Of blocks that hold 4 × 8 pixels: the piece that lies `step` pixels right of, or `down` from, this one.

    `blocks` are five in a row or a column, with this one in the middle.
    """
    width, span, stride = qd.static(array.element_shape()[0], 4 if down else 8, 8 if down else 1)
    if qd.static(width == 1):
        along = part // stride % span
        target = along + step + 2 * span
        return load(array, blocks[target // span], part + (target % span - along) * stride)
    else:
        near = [array[blocks[2 + step // span + k]] for k in qd.static(range(2 if step % span else 1))]
        alongs = qd.static([lane // stride % span + step % span for lane in range(width)])
        return qd.Vector(
            [
                near[along // span][lane + (step % span - along // span * span) * stride]
                for lane, along in qd.static(enumerate(alongs))
            ]
        )


@qd.func
def lesser(a: Value, b: Value) -> Value:
    """`qd.min` in one instruction: that one spends two more on NaN."""
    return qd.select(a < b, a, b)


@qd.func
def greater(a: Value, b: Value) -> Value:
    return qd.select(a > b, a, b)


@qd.func
def magnitude(v: Value) -> Value:
    return greater(v, -1 * v)


@qd.func
def root(v: Value) -> Value:
    for lane in range(v.n):
        v[lane] = qd.sqrt(v[lane])
    return v


@qd.func
def hypot(a: Value, b: Value) -> Value:
    """√(a² + b²), never zero: two Newton steps from a guess that is within 2%."""
    long, short = greater(magnitude(a), magnitude(b)), lesser(magnitude(a), magnitude(b))
    root = greater(long, 0.898 * long + 0.485 * short) + 1e-30
    for _ in qd.static(range(2)):
        root = 0.5 * (root + (a * a + b * b) / root)
    return root


@qd.func
def _halves(v: Value) -> Value:
    half = qd.static(v.n // 2)
    return qd.Vector([v[i] for i in qd.static(range(half))]), qd.Vector([v[half + i] for i in qd.static(range(half))])


@qd.func
def total(v: Value) -> Value:
    """The sum of a vector's lanes."""
    if qd.static(v.n == 1):
        return v[0]
    else:
        low, high = _halves(v)
        return total(low + high)


@qd.func
def highest(v: Value) -> Value:
    if qd.static(v.n == 1):
        return v[0]
    else:
        low, high = _halves(v)
        return highest(greater(low, high))


@qd.func
def bits(truths: Value) -> Value:
    """An integer whose bit i is lane i."""
    powers = qd.Vector([qd.i32(1) << i for i in qd.static(range(truths.n))])
    return total(qd.select(truths, powers, 0))


@qd.func
def _narrow(v: Value) -> Value:
    low, high = _halves(v)
    return low + high


@qd.func
def _totals(vectors: Static) -> Value:
    """Sum n vectors of n lanes into one, whose lane i is vector i's total. Neighbours share their shuffles."""
    if qd.static(len(vectors) == 1):
        return vectors[0]
    else:
        merged = [_add_neighbours(vectors[2 * i], vectors[2 * i + 1]) for i in qd.static(range(len(vectors) // 2))]
        return _totals(merged)


@qd.func
def _add_neighbours(a: Value, b: Value) -> Value:
    even = qd.Vector([v[i] for v in qd.static((a, b)) for i in qd.static(range(0, a.n, 2))])
    odd = qd.Vector([v[i] for v in qd.static((a, b)) for i in qd.static(range(1, a.n, 2))])
    return even + odd


@qd.func
def add_totals(sums: _Array, row: Value, vectors: Static) -> None:
    """Add the totals of 16 vectors to a row of `sums`, an array of 16-vectors.

    On a GPU all threads of a block must call this together, with one row. On a CPU the row must belong to the
    calling thread alone, which spares the atomics.
    """
    if qd.static(qd.cfg.arch != qd.cpu):
        span = qd.static(min(5, qd.simt.subgroup.log2_group_size()))
        for i in qd.static(range(16)):
            summed = qd.simt.subgroup.reduce_add_tiled(vectors[i][0], span)
            if qd.simt.subgroup.invocation_id() & ((1 << span) - 1) == 0:
                qd.atomic_add(sums[row][i], summed)
    elif qd.static(vectors[0].n == 1):
        sums[row] = sums[row] + qd.Vector([v[0] for v in qd.static(vectors)])
    else:
        narrowed = [_narrow(v) for v in qd.static(vectors)]
        sums[row] = sums[row] + _totals(narrowed)


@qd.func
def set_bit(words: _Array, at: Value, bit: Value, wanted: Value) -> None:
    """On a CPU the word must belong to the calling thread alone. A GPU's threads share it, so they set all its bits."""
    if qd.static(qd.cfg.arch == qd.cpu):
        words[at] = words[at] | qd.select(wanted, bit, 0)
    elif wanted:
        words[at] = -1


@qd.func
def least_in_block(value: Value) -> Value:
    """The least of the values of the threads that call `add_totals` together."""
    if qd.static(qd.cfg.arch != qd.cpu):
        return qd.simt.subgroup.reduce_all_min_tiled(value, qd.static(min(5, qd.simt.subgroup.log2_group_size())))
    else:
        return value


@qd.func
def job_block() -> Value:
    """The `block_dim` of a loop over jobs. A CPU's threads take them one at a time, since they are so uneven."""
    return qd.static(1 if qd.cfg.arch == qd.cpu else 64)


@qd.func
def claim(job: Value, first_job: Value, starts: _Array, group_of: _Array, like: _Array) -> Value:
    """A job's share of blocks that come in groups: (group, first piece, end piece, slot of working memory).

    A CPU's job is a whole group, and its slot is the thread's. A GPU's job is one piece, and its slot is the
    block's. `jobs` in this package counts them to match.
    """
    if qd.static(qd.cfg.arch != qd.cpu):
        return group_of[job >> 5], job, job + 1, (job - first_job) >> 5
    else:
        return job, starts[job] * pieces(like), starts[job + 1] * pieces(like), qd.i32(qd.global_thread_idx())
