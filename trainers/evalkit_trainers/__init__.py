"""The built-in trainers. They use only evalkit's public names, as a plug-in would.

Importing one, to check its settings, never imports torch.
"""
