"""What fitted factors can answer: predictions, recommendations, neighbours and metrics."""
