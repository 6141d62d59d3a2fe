"""`compile`: NumPy code as a subgraph, with guards on everything else that the code read."""
