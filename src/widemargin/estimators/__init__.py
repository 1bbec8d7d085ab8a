"""scikit-learn classes: input checks, weights and many classes."""
