"""Stochastic gradient descent on the primal objective."""
