"""Policies as tables, their exact values, and CFR."""
