"""Other libraries' games behind the batched interface."""
