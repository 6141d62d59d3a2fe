"""Graphs that run in parts, because data decide a size, a branch or a count of passes."""
