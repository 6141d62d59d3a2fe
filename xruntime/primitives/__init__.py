"""The few kinds of value that backends run. Each has its size rule and its NumPy reference."""
