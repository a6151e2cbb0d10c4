"""What games add to a study's findings."""
