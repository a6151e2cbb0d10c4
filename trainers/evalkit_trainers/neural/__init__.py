"""What NFSP and DQN share: their state, their definition in torch, and a kernel held to it."""
