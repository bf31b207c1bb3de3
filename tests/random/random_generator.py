"""Grows a random valid graph from a seed: draws its input, and then one block after another."""

import math
import random

import numpy as np
from random_blocks import BLOCKS, CHANNELS, f32, inverted_residual, require
from random_graph import Graph, UnsuitableError
from varying_sizes import draw_range, each_of, varies

MOST_MACS = {False: 1_500_000, True: 60_000_000}  # in a small graph and in a large one
SETS = 5  # of a graph whose sizes vary


def is_large(seed):
    """Some kernels are chosen only for tensors that overflow a cache. These are too much for the interpreter."""
    return seed % 10 == 9


class Generator(Graph):
    def __init__(self, seed, sets):
        super().__init__(sets)
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        self.pool, self.weights, self.macs, self.large = [], {}, 0, is_large(seed)

    def chance(self, probability):
        return self.random.random() < probability

    def input(self, shape):
        each = [each_of(size, self.sets) for size in shape]
        data = [f32(self.numbers.standard_normal([sizes[i] for sizes in each])) for i in range(self.sets)]
        return self.value(data[0], is_input=True, others=data[1:])

    def operand(self, shape):
        return self.input(shape) if varies(shape) else self.weight(shape)

    def weight(self, shape, fan_in=1):
        """Usually a constant, which may be shared with an earlier node; sometimes an input."""
        require(not varies(shape))
        key = (tuple(shape), fan_in)
        if key not in self.weights or self.chance(0.5):
            data = f32(self.numbers.standard_normal(shape) / math.sqrt(fan_in))
            self.weights[key] = self.value(data, is_input=self.chance(0.06))
        return self.weights[key]

    def positive(self, shape):
        return f32(self.numbers.uniform(0.5, 2, shape))

    def axis(self, x):
        require(x.rank)
        return self.between(-x.rank, x.rank - 1)

    def partner(self, x):
        """Something that broadcasts to x: for choice an earlier value, which makes a diamond."""
        earlier = [y for y in self.pool if y.rank <= x.rank and y is not x]
        earlier = [y for y in earlier if all(a in (1, b) for a, b in zip(y.shape[::-1], x.shape[::-1], strict=False))]
        if earlier and self.chance(0.7):
            return self.pick(earlier)
        shape = [size if self.chance(0.6) else 1 for size in x.shape][self.pick([0, 0, self.between(0, x.rank)]) :]
        return self.input(shape) if self.chance(0.4) else self.operand(shape)

    def spend(self, macs):
        require(self.macs + macs <= MOST_MACS[self.large])
        self.macs += macs

    def first_shape(self):
        if self.large:
            image = [self.pick([1, 1, 2]), self.pick([3, 3, 8, 16, 24, 33]), self.between(28, 80), self.between(28, 80)]
            return self.pick([image, image, [1, self.between(100, 300), self.between(50, 700)]])
        side = self.pick([4, 9, 14, 20])
        sides = [self.between(1, side) if self.chance(0.3) else self.between(side // 2, side) for _ in range(3)]
        batch = self.pick([1, 1, 1, 2, 3])
        image = [batch, self.pick(CHANNELS), *sides[:2]]
        sequence = [batch, self.between(1, 40), self.pick(CHANNELS)]
        matrix = [self.between(1, 70), self.between(1, 300)]
        volume = [1, self.pick(CHANNELS[:10]), *(min(size, 6) for size in sides)]
        anything = [self.between(1, 7) for _ in range(self.between(0, 5))]
        return self.pick([image] * 6 + [sequence] * 3 + [matrix, volume, anything])

    def with_ranges(self, shape):
        """Some axes vary, but never the channels of what may be an image."""
        axes = [axis for axis in range(len(shape)) if axis != 1 or len(shape) < 4]
        odds = {axis: 0.2 if axis == len(shape) - 1 and len(shape) < 4 else 0.65 for axis in axes}
        for axis in [axis for axis in axes if self.chance(odds[axis])] or axes[:1]:
            shape[axis] = draw_range(self.random, max(shape[axis], 2), self.sets, axis == 0 or len(shape) < 4)
        return shape

    def grow(self):
        """Add one block, or nothing if it turns out unsuitable."""
        x = self.pool[-1] if self.chance(0.75) else self.pick(self.pool)
        before = len(self.nodes), self.macs
        try:
            chosen = self.random.choices(list(BLOCKS), list(BLOCKS.values()))[0]
            y = (inverted_residual if self.large and self.chance(0.3) else chosen)(self, x)
            require(np.isfinite(y.data).all() and 1e-3 < y.largest < 1e4 and y.tolerance < 0.3 * y.largest)
            self.pool.append(y)
        except UnsuitableError:
            del self.nodes[before[0] :]
            self.macs = before[1]


def generate(seed, ranged=False):
    g = Generator(seed, SETS if ranged else 1)
    length = g.pick([1, 2, 3, 4, 5, 6, 8])
    while not g.nodes:
        g.pool = [g.input(g.with_ranges(g.first_shape()) if ranged else g.first_shape())]
        for _ in range(10 * length):
            if len(g.pool) <= length:
                g.grow()
    used = {value for node in g.nodes for value in node.inputs}
    computed = [value for node in g.nodes for value in node.outputs]
    seen_too = [x for x in computed if x.tolerance < 0.3 * x.largest and g.chance(0.06)]
    g.outputs = list(dict.fromkeys([x for x in g.pool[1:] if x not in used] + seen_too))
    return g
