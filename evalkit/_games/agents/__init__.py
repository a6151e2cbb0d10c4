"""Policies, named players and the interface that trainers implement."""
