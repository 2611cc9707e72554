"""The one loop that runs epochs, and what is built on it: early stopping, checkpoints and inner holdouts."""
