"""The smallest useful C under the L1 penalty."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_X_y

from widemargin.estimators.multiclass import encode, sides


def l1_min_c(
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """The C above which an L1-penalised one-vs-rest model has a non-zero coefficient.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        "squared_hinge" is for `LinearSVC(penalty="l1")`, and "log" for logistic regression.
    fit_intercept : bool, default=True
        The intercept is free, so it takes the mean label before any feature is needed.
    intercept_scaling : float
        Accepted for compatibility; a free intercept has no scale.
    """
    if loss not in ("squared_hinge", "log"):
        raise ValueError(f"loss must be 'squared_hinge' or 'log', not {loss!r}.")
    rows, labels = check_X_y(X, y, accept_sparse=["csr", "csc"], dtype=np.float64)
    classes, codes = encode(labels)
    strongest = 0.0
    for positive in sides(len(classes), paired=False)[:, 0]:
        signs = np.where(codes == positive, 1.0, -1.0)
        residuals = signs - fit_intercept * signs.mean()
        strongest = max(strongest, float(np.abs(residuals @ rows).max()))
    if strongest == 0:
        raise ValueError("Ill-posed l1_min_c calculation: l1 will always select zero coefficients.")
    return (0.5 if loss == "squared_hinge" else 2.0) / strongest
