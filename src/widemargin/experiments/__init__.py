"""The log of an A/B test, and the verdicts that it supports."""
