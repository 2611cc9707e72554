"""What every layer needs from the process: threads, memory, files, progress and parameters."""
