"""The solver for any kernel."""
