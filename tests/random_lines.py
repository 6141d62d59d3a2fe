"""The lines of a random formula. They keep track of how exact each value is, so that most must have NumPy's bits."""

from dataclasses import dataclass

import numpy as np

DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES += ["float16", "float32", "float64"]
SMALL = "small"  # whole numbers from -4 to 4, whose sums and products are exact in any order
EXACT = "exact"
ROUGH = "rough"  # float32 or float64 of at most 4, whose last bits may differ

UNARY = ["-X", "abs(X)", "X * X", "X + 3", "X * 0.1", "2 - X", "~X", "xp.floor(X)", "xp.sqrt(abs(X))", "X > 1"]
UNARY += ["xp.isnan(X)", "xp.clip(X, 1, 3)", "X // 3", "X >> 1", "xp.sign(X)", "X + X.size % 5", "X / 3", "X == 0"]
BINARY = ["X + Y", "X + Y", "X - Y", "X * Y", "X * Y", "X / (abs(Y) + 0.5)", "xp.maximum(X, Y)", "xp.minimum(X, Y)"]
BINARY += ["X < Y", "X >= Y", "X != Y", "X & Y", "X | Y", "X ^ Y", "xp.logical_and(X, Y)", "X * Y + X"]
BINARY += ["xp.where(X > 0, X, Y)", "xp.where(Y, X, 2)", "xp.where(X < Y, Y, X)"]
ON_ROUGH = ["(X + Y) * 0.5", "X * Y * 0.25", "xp.maximum(X, Y)", "(X - Y) / 2", "xp.tanh(X)", "xp.exp(-abs(X))"]
SLICES = [":", ":", ":", "1:", ":-1", "::2", "1::2", "::-1", "-2::-3", ":2", "-3:", "1:-1", "0", "-1", "None, :"]


@dataclass
class Variable:
    name: str
    dtype: np.dtype
    shapes: list  # on each probe
    kind: str

    def __str__(self):
        return self.name

    @property
    def ndim(self):
        return len(self.shapes[0])

    def sizes(self, axis):
        return tuple(shape[axis] for shape in self.shapes)

    def fixed(self, axis):
        """The size of an axis that never changes, or else 1."""
        return self.shapes[0][axis] if len(set(self.sizes(axis))) == 1 else 1


def pick(f, *kinds, rank=0):
    """Mostly a recent value, so that formulas are deep."""
    fitting = [x for x in f.variables if x.kind in (kinds or (SMALL, EXACT, ROUGH)) and x.ndim >= rank]
    return f.random.choice(fitting[-2:] if f.random.random() < 0.6 else fitting)


def small_float(f, x, dtype=None):
    dtype = dtype or (x.dtype if x.dtype in (np.float32, np.float64) else "float32")
    if x.kind == EXACT and x.dtype.kind != "b":
        x = f.add(
            f"xp.rint(xp.clip(xp.where({x} == {x}, {x}, 0), -4, 4))" if x.dtype.kind == "f" else f"{x} % 5", SMALL
        )
    return x if x.dtype == dtype else f.add(f"{x}.astype('{dtype}')", ROUGH if x.kind == ROUGH else SMALL)


def summable(f, x):
    return small_float(f, x) if x.dtype.kind == "f" else x


def some_axes(f, x):
    trailing = list(range(f.random.randrange(x.ndim), x.ndim))
    return tuple(f.random.choice([[-1], trailing, f.random.sample(range(x.ndim), f.random.randint(1, x.ndim))]))


def elementwise(f):
    x, y = pick(f, SMALL, EXACT), pick(f, SMALL, EXACT)
    if f.random.random() < 0.15:
        y = f.constant([x.fixed(axis) for axis in range(f.random.randint(0, x.ndim), x.ndim)], x.dtype)
    f.add(f.random.choice(UNARY + 2 * BINARY).replace("X", x.name).replace("Y", str(y)), EXACT)


def rough_elementwise(f):
    x, y = small_float(f, pick(f)), small_float(f, pick(f, SMALL, ROUGH))
    f.add(f.random.choice(ON_ROUGH).replace("X", x.name).replace("Y", y.name), ROUGH)


def cast(f):
    x, dtype = pick(f, SMALL, EXACT), np.dtype(f.random.choice(DTYPES))
    if x.dtype.kind == "f" and dtype.kind in "iu":
        f.add(f"abs({small_float(f, x, x.dtype)}).astype('{dtype}')", SMALL)
    else:
        f.add(f"{x}.astype('{dtype}')", EXACT if dtype.kind == "u" else x.kind)


def view(f):
    x = pick(f, rank=1)
    axis, parts = f.random.randrange(x.ndim), f.random.choice([2, 2, 3, 4])
    before, after = f"*{x}.shape[:{axis}]", f"*{x}.shape[{axis + 1}:]"
    size, following = f"{x}.shape[{axis}]", f"{x}.shape[{axis + 1}]"
    transposed = f"{x}.transpose{tuple(f.random.sample(range(x.ndim), x.ndim))}"
    sliced = f"{x}[{', '.join(f.random.choices(SLICES, k=x.ndim))}]"
    joined = f"{x}.reshape(({before}, {size} * {following}, *{x}.shape[{axis + 2}:]))"
    split = f"{x}.reshape(({before}, {size} // {parts}, {parts}, {after}))"
    others = [
        f"{x}.reshape(({before}, {parts}, {size} // {parts}, {after}))",
        f"{x}.reshape({x}.shape[::-1])",
        f"xp.ravel({x})",
        f"xp.flip({x}, {axis})",
        f"xp.expand_dims({x}, {axis})",
        f"xp.broadcast_to(xp.expand_dims({x}, {axis}), ({before}, {parts}, {size}, {after}))",
    ]
    f.add(f.random.choice([transposed, sliced, joined, split] * 3 + others), x.kind)


def reduction(f):
    x = pick(f, rank=1)
    name = f.random.choice(["max", "min", "mean"] if x.kind == ROUGH else ["sum", "sum", "sum", "max", "min", "any"])
    source = summable(f, x) if name == "sum" else x
    keeps = f.random.random() < 0.6
    kind = x.kind if name != "sum" else EXACT
    total = f.add(f"xp.{name}({source}, axis={some_axes(f, x)}, keepdims={keeps})", kind)
    if f.random.random() < 0.4:
        total = f.add(f"{total} * 0.5", ROUGH if kind == ROUGH else EXACT)
    if keeps and f.random.random() < 0.7:
        f.add(*((f"({x} - {total}) / 2", ROUGH) if kind == ROUGH else (f"{x} - {total}", EXACT)))


def softmax(f):
    x = small_float(f, pick(f, rank=1))
    axis = f.random.choice([-1, f.random.randrange(x.ndim)])
    if f.random.random() < 0.5:
        f.add(f"xp.softmax({x}, {axis})", ROUGH)
    else:
        powers = f.add(f"xp.exp({x} - {x}.max({axis}, keepdims=True))", ROUGH)
        f.add(f"{powers} / {powers}.sum({axis}, keepdims=True)", ROUGH)


def along_axis(f):
    x, name = pick(f, SMALL, EXACT, rank=1), f.random.choice(["cumsum", "argmax", "argmin"])
    axis = f.random.choice([None, *range(x.ndim), *range(x.ndim)])
    f.add(f"xp.{name}({summable(f, x) if name == 'cumsum' else x}, axis={axis})", EXACT)


def assemble(f):
    x = pick(f, rank=1)
    y = f.random.choice([x, pick(f, x.kind, SMALL, rank=1)])
    kind = x.kind if y.dtype == x.dtype or x.kind == ROUGH else EXACT
    axis = f.random.randrange(x.ndim)
    widths = [(f.random.randrange(3), f.random.randrange(3)) for _ in range(x.ndim)]
    index = f"np.s_[{', '.join(f.random.choices(SLICES[:-1], k=x.ndim))}]"
    lines = [
        f"xp.concatenate([{x}, {y}], {axis})",
        f"xp.concatenate([{y}, {x}, {y}], {axis})",
        f"xp.stack([{x}, {y}], {axis + f.random.randrange(2)})",
        f"xp.pad({x}, {widths}, constant_values={f.random.randrange(2)})",
        f"xp.pad({x}, {widths}, mode='edge')",
        f"xp.roll({x}, {f.random.randint(-3, 3)}, {axis})",
        f"xp.setitem({x}, {index}, 1)",
        f"xp.setitem({x}, {index}, xp.flip({x}, {axis})[{index}])",
    ]
    f.add(f.random.choice(lines), kind)


def take(f):
    x, axis = pick(f, rank=1), f.random.randrange(3)
    index, size = pick(f, SMALL, EXACT), f"{x}.shape[{axis}]"
    if np.prod(x.shapes[0] + index.shapes[0]) > 200_000:
        return
    if index.dtype.kind == "f":
        index = small_float(f, index)
    places = f.add(f"{index}.astype('int64') % ({size} * 2) - {size}", EXACT)
    if f.random.random() < 0.6:
        f.add(f"xp.take({x}, {places}, axis={axis})", x.kind)
    elif x.ndim == places.ndim:
        f.add(f"xp.take_along_axis({x}, {places}, {axis})", x.kind)
    elif axis == 0 and x.kind != ROUGH:
        updates = f.add(f"~{x}[{places}]" if x.dtype == bool else f"{x}[{places}] + 1", EXACT)
        f.add(f"xp.setitem({x}, {places}, {updates}, combine='maximum')", EXACT)


def product(f):
    a = small_float(f, pick(f, SMALL, EXACT, rank=1))
    if a.fixed(-1) > 1 and f.random.random() < 0.6:
        b = f.constant((a.fixed(-1), f.random.choice([1, 5, 16, 70, 300])), a.dtype)
    else:
        b = small_float(f, pick(f, SMALL, EXACT, rank=1), a.dtype)
        b = f"{b}.mT" if b.ndim > 1 and b.sizes(-1) == a.sizes(-1) else b
    result = f.add(f"{a} @ {b}", EXACT)
    if result.ndim and f.random.random() < 0.5:
        f.add(f"xp.maximum({result} + {f.constant((result.fixed(-1),), a.dtype)}, 0)", EXACT)


def attention(f):
    q = small_float(f, pick(f, SMALL, EXACT, rank=2))
    k = small_float(f, pick(f, SMALL, EXACT, rank=2), q.dtype)
    v = f.random.choice([k, f"{k}[..., ::-2]"])
    scores = f.add(f"{q} @ {k}.mT", EXACT)
    mask = f.random.choice(["", f", {k}[..., None, :, 0]", f", {q}[..., :1]"])
    if f.random.random() < 0.5:
        f.add(f"xp.attention({q}, {k}, {v}{mask}, causal={f.random.random() < 0.5 and q is k}, scale=0.125)", ROUGH)
    else:
        f.add(f"xp.softmax({scores} * 0.125{mask.replace(',', ' +', 1)}, -1) @ {v}", ROUGH)


def counter(f):
    x = pick(f, SMALL, EXACT, rank=1)
    axis = f.random.randrange(x.ndim)
    f.add(f"{x} + xp.arange({x}.shape[{axis}])[:{', None' * (x.ndim - axis - 1)}]", EXACT)


WEIGHTS = {elementwise: 10, rough_elementwise: 2, cast: 2, view: 8, reduction: 4, softmax: 1, along_axis: 1}
WEIGHTS |= {assemble: 3, take: 1.5, product: 3, attention: 1, counter: 0.5}
