"""Trainers that keep a number for each action of each information set: CFR and Q-learning."""
