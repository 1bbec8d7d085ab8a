"""The linear problem on rows that are read in passes, from disk or on a cluster."""
