"""The way from a file to a judged model, and what is then done with that model."""
