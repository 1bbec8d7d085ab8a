import pytest

from benchmarks.generated import Generated
from widemargin import SVC, LinearSVC


@pytest.mark.parametrize(
    ("model", "data", "method"),
    [
        (LinearSVC(), Generated(3000, 10), "newton"),
        (LinearSVC(), Generated(3000, 20_000, stored=10), "coordinate descent"),
        (LinearSVC(multi_class="ovo"), Generated(300, 10, 30, spread=0.2), "stacked smo"),
        (SVC(kernel="linear"), Generated(300, 10, 30, spread=0.2), "stacked smo"),
        (LinearSVC(multi_class="ovo", fit_intercept=False), Generated(60, 10, 6), "newton"),
        (LinearSVC(penalty="l1"), Generated(100, 10), "proximal newton"),
    ],
    ids=str,
)
def test_the_shape_chooses_the_method_that_is_shown(model, data, method):
    assert model.fit(*data.draw()[:2]).solver_ == method
