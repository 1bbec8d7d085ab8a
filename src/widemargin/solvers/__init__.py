"""Arrays in, a certified `Solution` out: no labels, files or scikit-learn."""
