"""The learned metric: a length for each stretch of each column, fitted to the target."""
