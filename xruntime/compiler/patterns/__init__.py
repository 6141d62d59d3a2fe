"""The composites that `match` recognises. Each finder looks down from one value, a bounded number of steps."""
