"""The plan: reading it, checking it and resolving its defaults."""
