"""`xrt.compile`: one native call for a function that only computes on arrays, and a fallback for any other.

Tracing runs a copy of the function in which everything from outside is a stand-in: its arguments, globals, closure
variables and built-ins. Stand-ins can only be read, each read becomes a guard, and they call only plain functions and
what `allowed.py` lists. So a trace has no effects, and at anything else it is simply abandoned with a refusal.
"""
