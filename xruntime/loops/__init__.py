"""Turns a fused loop into the stages that run on each tile. `stages.py` has the overview."""
