"""The smallest useful C under the L1 penalty."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_X_y

from widemargin.estimators.multiclass import encode
from widemargin.models.coding import sides


def l1_min_c(
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """Return the C above which an L1-penalised one-vs-rest model has a non-zero coefficient.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        "squared_hinge" is for `LinearSVC(penalty="l1")`, and "log" for scikit-learn's
        `LogisticRegression(solver="liblinear")`.
    fit_intercept : bool, default=True
        `LinearSVC`'s intercept is free, so it takes the mean label before any feature is needed.
    intercept_scaling : float
        For "log", whose intercept is penalised as the weight of a feature of this size.
    """
    if loss not in ("squared_hinge", "log"):
        raise ValueError(f"loss must be 'squared_hinge' or 'log', not {loss!r}.")
    rows, labels = check_X_y(X, y, accept_sparse=["csr", "csc"], dtype=np.float64)
    classes, codes = encode(labels)
    strongest = 0.0
    for positive in sides(len(classes), paired=False)[:, 0]:
        signs = np.where(codes == positive, 1.0, -1.0)
        if loss == "squared_hinge":
            signs -= fit_intercept * signs.mean()
        elif fit_intercept:
            strongest = max(strongest, intercept_scaling * abs(signs.sum()))
        strongest = max(strongest, float(np.abs(signs @ rows).max()))
    if strongest == 0:
        raise ValueError("Ill-posed l1_min_c calculation: l1 will always select zero coefficients.")
    return (0.5 if loss == "squared_hinge" else 2.0) / strongest
