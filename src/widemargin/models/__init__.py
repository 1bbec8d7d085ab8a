"""Fitted models as frozen values, which predict and know nothing of how they were found."""
