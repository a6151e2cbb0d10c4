"""Running a registered study, here or on a cluster."""
