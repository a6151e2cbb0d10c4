"""What is on disk: the workspace, ledgers, results and checkpoints."""
