"""Tests, intervals, aggregates and planning: pure functions of arrays."""
