"""Explanations, profiles and pictures of plans. Only `methods` is imported before one is asked for."""
