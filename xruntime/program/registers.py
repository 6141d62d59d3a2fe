"""Size expressions as straight-line code over integer registers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from xruntime._native import SizeOp
from xruntime.errors import SizeOverflowError
from xruntime.graph import sizes
from xruntime.graph.sizes import Dim, Size
from xruntime.program.records import Element, SizeInstruction


class Registers:
    def __init__(self, ranks: list[int]) -> None:
        self.values: list[int] = []
        self.shape_code: list[SizeInstruction] = []
        self.stride_code: list[SizeInstruction] = []
        self.elements: list[Element] = []
        self.of_size: dict[tuple[int], tuple[int]] = {}  # boxed, to tell registers from integer arguments
        self._constants: dict[int, int] = {}
        self._from_strides: set[int] = set()
        self.dims = [self._fresh(rank) for rank in ranks]  # each external's first
        self.strides = [self._fresh(rank) for rank in ranks]

    def __call__(self, dim: Dim) -> int:
        """The register that holds a size."""
        if isinstance(dim, int) and dim in self._constants:
            return self._constants[dim]
        return self.unresolved(sizes.resolve(dim))

    def each(self, dims: Iterable[Dim]) -> list[int]:
        return [self(dim) for dim in dims]

    def guard(self, size: Size, expected: int) -> None:
        self.shape_code.append(SizeInstruction(SizeOp.guard, 0, self.unresolved(size), self.unresolved(expected)))

    def unresolved(self, dim: Dim) -> int:
        """Computes a size as it was written, as a guard must."""
        if isinstance(dim, Size):
            return (self.of_size.get(dim.key) or sizes.fold(dim, self.of_size, self._compute))[0]
        if dim not in self._constants:
            if not -(2**63) <= dim < 2**63:
                raise SizeOverflowError(f"the size {dim} does not fit in 64 bits")
            self._constants[dim] = len(self.values)
            self.values.append(int(dim))
        return self._constants[dim]

    def _fresh(self, count: int = 1) -> int:
        self.values += [0] * count
        return len(self.values) - count

    def _compute(self, size: Size, *args: Any) -> tuple[int]:
        if size.op == "dim":
            return (self.dims[args[0]] + args[1],)
        if size.op == "stride":
            self._from_strides.add(self.strides[args[0]] + args[1])
            return (self.strides[args[0]] + args[1],)
        if size.op == "element":
            self.elements.append(Element(self._fresh(), args[0], args[1]))
            return (self.elements[-1].out,)
        operands = [arg[0] if isinstance(arg, tuple) else self.unresolved(arg) for arg in args]
        if size.op == "sum":
            pairs = zip(args[1::2], operands[1::2], operands[2::2], strict=True)
            terms = [term if factor == 1 else self._emit("multiply", scale, term) for factor, scale, term in pairs]
            operands = terms + ([operands[0]] if args[0] else [])
        elif size.op != "product":
            return (self._emit(size.op, *operands),)
        result = operands[0]
        for operand in operands[1:]:
            result = self._emit("add" if size.op == "sum" else "multiply", result, operand)
        return (result,)

    def _emit(self, op: str, a: int, b: int, c: int | None = None) -> int:
        out = self._fresh()
        late = not self._from_strides.isdisjoint((a, b, c))
        if late:
            self._from_strides.add(out)
        (self.stride_code if late else self.shape_code).append(SizeInstruction(SizeOp[op], out, a, b, c or 0))
        return out
