"""What every fit shares: the loop, checkpoints, the search for "auto", and common algebra."""
