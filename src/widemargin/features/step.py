"""The base of the transformers inside a trained pipeline."""

from typing import Self

from sklearn.base import BaseEstimator
from sklearn.utils import Tags, TransformerTags


class Step(BaseEstimator):
    """A transformer whose output is for the next step alone, and so is never a data frame."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept scikit-learn's request for data frames, which changes nothing here."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags
