"""Lets the blocks of random_blocks.py, which compute with shapes as plain numbers, build graphs whose sizes vary."""

import operator

import numpy as np

# Both sides of the ends of tiles and vectors.
EDGES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 127, 129]


class Size(int):
    """A size that varies. As a number, it is what it is in the first data set.

    Arithmetic on it is remembered, so that as an operand it becomes the nodes that an exporter would write.
    """

    def __new__(cls, each, build):
        """`each` has the size in every data set, and build(graph) computes it, as a list of one int64."""
        if len(set(each)) == 1:
            return int(each[0])
        size = super().__new__(cls, each[0])
        size.each, size.build = tuple(each), build
        return size


def each_of(size, count):
    return size.each if isinstance(size, Size) else (size,) * count


def built(graph, size):
    return size.build(graph) if isinstance(size, Size) else np.array([size], np.int64)


def varies(sizes):
    return isinstance(sizes, list | tuple) and any(isinstance(size, Size) for size in sizes)


def arithmetic(function, op, is_reflected):
    def apply(size, other):
        if not isinstance(other, int):
            return NotImplemented
        pair = (other, size) if is_reflected else (size, other)
        each = [each_of(x, len(size.each)) for x in pair]
        if op == "Div" and 0 in each[1]:
            return function(*map(int, pair))
        return Size(list(map(function, *each)), lambda g: getattr(g, op)(*(built(g, x) for x in pair)))

    return apply


for name, op in {"add": "Add", "sub": "Sub", "mul": "Mul", "floordiv": "Div"}.items():
    setattr(Size, f"__{name}__", arithmetic(getattr(operator, name), op, is_reflected=False))
    setattr(Size, f"__r{name}__", arithmetic(getattr(operator, name), op, is_reflected=True))


def draw_range(random, greatest, sets, may_be_empty):
    """The greatest size comes first and the least comes last, with edges between them."""
    least = random.choice([0 if may_be_empty else 1, 1, 1, random.randint(1, greatest)])
    inside = [size for size in [*EDGES, greatest - 1, greatest] if max(least, 1) <= size <= greatest]
    return Size([greatest, *random.choices(inside, k=sets - 2), least], None)


def dimension_name(size):
    """Axes with the same sizes share a name. Others that must agree with them leave that to the run to check."""
    return "n" + "_".join(map(str, size.each))
