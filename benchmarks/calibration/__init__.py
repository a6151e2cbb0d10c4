"""How often each default test is wrong and each default interval is right, by simulation.

``python -m benchmarks.calibration`` rewrites the tables of docs/calibration.md.
"""
