"""The public ops, one file for each family. Each is a rule that builds primitives."""

from xruntime.ops.elementwise import absolute as abs
from xruntime.ops.elementwise import add, divide, maximum, minimum, multiply, negative, subtract

__all__ = ["abs", "add", "divide", "maximum", "minimum", "multiply", "negative", "subtract"]
