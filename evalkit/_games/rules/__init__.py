"""The games' rules, batched, behind one interface."""
