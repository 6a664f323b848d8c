"""A run as a worked example: every number that a lecturer would write on the board, as plain data."""
