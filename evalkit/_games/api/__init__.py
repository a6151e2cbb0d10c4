"""The public calls about games."""
