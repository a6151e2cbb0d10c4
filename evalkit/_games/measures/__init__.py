"""Measures: from a checkpoint to raw rows, and from raw rows to a number."""
