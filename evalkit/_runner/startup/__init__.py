"""The folder that comes first on a run's PYTHONPATH, so that Python loads its sitecustomize."""
