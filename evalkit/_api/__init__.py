"""The public calls that combine several rooms."""
