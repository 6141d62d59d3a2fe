"""Tensors, nodes, the builder and symbolic sizes."""
