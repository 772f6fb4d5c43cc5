"""One source for SIMD and SIMT: kernels compute on vectors, 32 lanes wide on a CPU and 1 wide on a GPU.

Data lies in *blocks* of 32 values, such as one coordinate of 32 Gaussians. A *piece* is the part of a block that one
thread loads at once: all of it on a CPU, and one value on a GPU, where 32 threads work side by side. Pieces are
numbered through the blocks, so an array with one value for each ray or Gaussian is indexed by the piece itself.

On a CPU, vectors may use + - * /, bit operations, `select` and comparisons. Quadrants aborts on a unary minus, `-=`,
`sqrt`, `abs`, `exp` and casts of a vector, even of a 3-vector, so `-1 * v` and the functions here stand in. It misreads
single lanes of a comparison, so `any()` and `all()` are wrong; `teams` has the reductions that are right.

A run-time loop over a vector's lanes is vectorised only if its body is too long to be unrolled first, which takes
about a dozen operations. The loops here are written to that rule.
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

Floats: TypeAlias = qd.types.NDArray[qd.f32, 1]
Ints: TypeAlias = qd.types.NDArray[qd.i32, 1]
Lanes: TypeAlias = qd.types.NDArray[None, 1]
"""Blocks of floats or of integers, indexed by piece."""
Vectors: TypeAlias = qd.types.NDArray[None, 1]
"""Short vectors of floats that have the same length on every device."""


def on_cpu() -> bool:
    """Whether kernels are being compiled for a CPU. This and the next two are called inside `qd.static`."""
    return bool(qd.cfg.arch == qd.cpu)


def lane_count() -> int:
    """The number of values in a piece."""
    return 32 if on_cpu() else 1


def pieces() -> int:
    """The number of pieces in a block."""
    return 1 if on_cpu() else 32


@qd.func
def piece_count(blocks: Value) -> Value:
    """The number of pieces in so many blocks, which is also the first piece of the block with that index."""
    return blocks * qd.static(pieces())


@qd.func
def block_of(piece: Value) -> Value:
    return piece >> qd.static(pieces().bit_length() - 1)


@qd.func
def part_of(piece: Value) -> Value:
    """Which piece of its block it is, which is also the place of its first value there."""
    return piece & qd.static(pieces() - 1)


@qd.func
def place(piece: Value, columns: Value) -> Value:
    """Where a piece's first column lies in an array of (blocks, columns, 32), for `load` and `store`."""
    part = piece & qd.static(pieces() - 1)
    return (piece - part) * columns + part


@qd.func
def load(array: Lanes, at: Static, column: Static) -> Value:
    return array[at + column * qd.static(pieces())]


@qd.func
def store(array: Lanes, at: Static, column: Static, value: Static) -> None:
    array[at + column * qd.static(pieces())] = value


@qd.func
def load_many(array: Lanes, at: Value, first: Value, count: Static) -> Value:
    """A list of consecutive columns."""
    step = qd.static(pieces())
    return [array[at + (first + k) * step] for k in qd.static(range(count))]


@qd.func
def store_many(array: Lanes, at: Value, first: Value, values: Value) -> None:
    for k in qd.static(range(len(values))):
        array[at + (first + k) * qd.static(pieces())] = values[k]


@qd.func
def load3(array: Lanes, piece: Value) -> Value:
    """The three columns of a piece in an array of (blocks, 3, 32)."""
    return load_many(array, place(piece, 3), 0, 3)


@qd.func
def store3(array: Lanes, piece: Value, values: Value) -> None:
    store_many(array, place(piece, 3), 0, values)


@qd.func
def peek(array: Lanes, block: Static, lane: Static) -> Value:
    """One value of a block."""
    if qd.static(on_cpu()):
        return array[block][lane]
    else:
        return array[32 * block + lane][0]


@qd.func
def poke(array: Lanes, block: Static, lane: Static, value: Static) -> None:
    if qd.static(on_cpu()):
        array[block][lane] = value
    else:
        array[32 * block + lane][0] = value


@qd.func
def zeros() -> Value:
    return qd.Vector.zero(qd.f32, qd.static(lane_count()))


@qd.func
def filled(value: Value) -> Value:
    """A float in every lane. For one that is not a constant, this compiles five times as fast as `zeros() + value`."""
    lanes = qd.Vector.zero(qd.f32, qd.static(lane_count()))
    for lane in range(lanes.n):
        lanes[lane] = value
    return lanes


@qd.func
def broadcast(array: Lanes, block: Value, lane: Value, count: Static) -> Value:
    """A list of one lane's values in consecutive blocks, each in every lane."""
    return [filled(peek(array, block + k, lane)) for k in qd.static(range(count))]


@qd.func
def has_bit(mask: Value, piece: Value) -> Value:
    """For each lane, whether the mask has the bit of that lane's place in its block."""
    powers = qd.Vector([qd.i32(1) << lane for lane in qd.static(range(lane_count()))])
    return (powers & (mask >> part_of(piece))) != 0


@qd.func
def lowest_bit(mask: Value) -> Value:
    """The index of the lowest bit that is set."""
    return qd.math.popcnt((mask & -mask) - 1)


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
def inverse_root(v: Value) -> Value:
    """1 / √v to float32's precision, and 1e18 at zero."""
    for lane in range(v.n):
        x = v[lane] + 1e-36
        if qd.static(on_cpu()):
            y = qd.bit_cast(0x5F375A86 - (qd.bit_cast(x, qd.i32) >> 1), qd.f32)
            for _ in qd.static(range(3)):  # Newton's steps
                y *= 1.5 - 0.5 * x * y * y
            v[lane] = y
        else:
            v[lane] = qd.rsqrt(x)
    return v


@qd.func
def root(v: Value) -> Value:
    return v * inverse_root(v)


@qd.func
def exponential(v: Value) -> Value:
    """eᵛ to 2e-7, with v held between -80 and 80."""
    v = greater(lesser(v, 80.0), -80.0)
    for lane in range(v.n):
        if qd.static(on_cpu()):
            twos = qd.floor(v[lane] * 1.44269504 + 0.5)
            x = v[lane] - twos * 0.693359375 + twos * 2.12194440e-4  # ln 2 in two parts
            series = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
            v[lane] = series * qd.bit_cast((qd.i32(twos) + 127) << 23, qd.f32)
        else:
            v[lane] = qd.exp(v[lane])
    return v


@qd.func
def logarithm(v: Value) -> Value:
    """ln v to 2e-7, for v from 1e-37 up."""
    for lane in range(v.n):
        if qd.static(on_cpu()):
            word = qd.bit_cast(v[lane], qd.i32)
            twos = (word - 0x3F3504F3) >> 23  # leaves a factor between √½ and √2
            factor = qd.bit_cast(word - (twos << 23), qd.f32)
            x = (factor - 1) / (factor + 1)
            v[lane] = 0.69314718 * twos + x * (2 + x * x * (2 / 3 + x * x * (2 / 5 + x * x * (2 / 7))))
        else:
            v[lane] = qd.log(v[lane])
    return v


@qd.func
def bilinear_cell(x: Value, y: Value, side: Value) -> Value:
    """For one place on a square grid, in units of its spacing: the four nodes round it, and their weights."""
    column = qd.max(qd.min(qd.i32(x), side - 2), 0)
    row = qd.max(qd.min(qd.i32(y), side - 2), 0)
    right, down, node = x - column, y - row, row * side + column
    nodes = node, node + 1, node + side, node + side + 1
    return nodes, ((1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down)


@qd.func
def bilinear_at(grid: Vectors, side: Value, x: Value, y: Value) -> Value:
    """A square grid's vector, interpolated at one place."""
    nodes, weights = bilinear_cell(x, y, side)
    value = weights[0] * grid[nodes[0]]
    for k in qd.static(range(1, 4)):
        value += weights[k] * grid[nodes[k]]
    return value


@qd.func
def bilinear(grid: Vectors, side: Value, x: Value, y: Value) -> Value:
    """A list of a square grid's channels, interpolated at each lane's place."""
    channels = [zeros() for _ in qd.static(range(grid.element_shape()[0]))]
    for lane in range(x.n):
        value = bilinear_at(grid, side, x[lane], y[lane])
        for k in qd.static(range(len(channels))):
            channels[k][lane] = value[k]
    return channels


@qd.func
def lane_places(piece: Value, period: Static, step: Static) -> Value:
    """For each lane, its place in its block divided by `step`, modulo `period`, as floats."""
    if qd.static(on_cpu()):
        return qd.Vector([qd.static(float(lane // step % period)) for lane in qd.static(range(32))])
    else:
        return filled(qd.f32(part_of(piece) // step % period))


@qd.func
def shifted_across(row: Static, step: Static) -> Value:
    """In blocks of 4 × 8 pixels: the values `step` pixels to the right, for |step| < 8.

    `row` is a piece of three neighbouring blocks, and the result is for the middle one. A whole team calls it together.
    """
    if qd.static(on_cpu()):
        lanes = qd.static([(1 + (lane % 8 + step) // 8, lane // 8 * 8 + (lane + step) % 8) for lane in range(32)])
        return qd.Vector([row[block][lane] for block, lane in qd.static(lanes)])
    else:
        lane = qd.simt.subgroup.invocation_id()
        wanted = (lane & 7) - step
        sent = qd.select((wanted >= 0) & (wanted < 8), row[1][0], row[qd.static(2 if step > 0 else 0)][0])
        return qd.Vector([qd.simt.subgroup.shuffle(sent, qd.u32((lane & -8) | ((lane + step) & 7)))])


@qd.func
def shifted_down(array: Lanes, blocks: Static, part: Value, step: Static) -> Value:
    """In blocks of 4 × 8 pixels: the values `step` pixels further down.

    `blocks` are the indices of an odd number of neighbours from top to bottom, and the result is for the middle one.
    """
    upper, rows = qd.static(len(blocks) // 2 + step // 4, step % 4)
    if qd.static(rows == 0):
        return array[blocks[upper] * qd.static(pieces()) + part]
    elif qd.static(on_cpu()):
        pair = [array[blocks[upper]], array[blocks[upper + 1]]]
        return qd.Vector([pair[lane // 32][lane % 32] for lane in qd.static(range(8 * rows, 8 * rows + 32))])
    else:
        lane = part + 8 * rows
        return array[32 * qd.select(lane < 32, blocks[upper], blocks[upper + 1]) + (lane & 31)]


@qd.func
def peek3(array: Lanes, block: Value, lane: Value) -> Value:
    """One lane's three columns in an array of (blocks, 3, 32)."""
    return [peek(array, 3 * block + c, lane) for c in qd.static(range(3))]
