import numpy as np
import pytest

from widemargin.online.sequential import SHARES, MeanDifference, Scale, split_holds


@pytest.mark.parametrize("errors", [False, True])
@pytest.mark.parametrize("users", [10**9, 150])
def test_equal_models_rarely_get_a_verdict_however_often_one_looks(users, errors):
    random, verdicts = np.random.default_rng(0), 0
    for _ in range(200):
        units = np.unique(random.integers(users, size=3000), return_inverse=True)[1]
        arms, ease = random.random(3000)[units] < 0.3, random.beta(2, 0.6, 3000)[units]
        scores = random.lognormal(-3 * ease, 1.5) if errors else 1.0 * (random.random(3000) < ease)
        for n in range(100, 3001, 100):
            scale = Scale.of_errors(scores[:n]) if errors else SHARES
            _, low, high = MeanDifference.of_arms(units[:n], arms[:n], scores[:n], scale).estimate
            if low > 0 or high < 0:
                verdicts += 1
                break
    assert verdicts <= 10


def test_the_forecast_is_where_the_interval_leaves_zero():
    def after(units):
        gains = np.resize([1.0, -1.0, 0.2, 0.0], units)
        return MeanDifference.of_pairs(np.arange(units), gains, SHARES)

    needed = 100 * after(100).growth_needed()
    assert after(int(0.8 * needed)).estimate.low < 0 < after(int(1.05 * needed)).estimate.low


def test_a_wrong_split_is_noticed():
    assert split_holds(1030, 10_000, 0.1)
    assert split_holds(1300, 10_000, 0.1) is False
    assert split_holds(0, 0, 0.1) is None
