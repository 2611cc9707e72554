"""Where the rows are solved and ranked."""
