"""Runs any function as Python, with each stretch of array code in it as one native call."""

from xruntime.splitting.functions import split as split
