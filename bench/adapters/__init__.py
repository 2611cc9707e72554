"""One module per library. Each job takes a `Case` and returns a row of a table."""
