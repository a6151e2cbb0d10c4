"""The trainers. Importing one, to check its settings, never imports torch."""
