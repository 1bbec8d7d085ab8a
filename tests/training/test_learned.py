"""`train` with the learned kernel: it wins where it should, and nothing it has seen flatters it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import widemargin
from widemargin import LearnedMetric


def steps_among_noise(n, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.lognormal(size=(n, 12))).add_prefix("x")
    table["shop"] = rng.choice(list("abcd"), n)
    return table, ((table["x0"] > 1) ^ (table["x1"] > 1.5)) & (table["shop"] != "d")


def pure_noise(n, seed):
    """So many columns that a metric can fit any labels."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 120))).add_prefix("x"), rng.integers(0, 2, n)


def test_it_is_chosen_for_steps_and_survives_a_file(tmp_path):
    (table, y), (new, truth) = steps_among_noise(400), steps_among_noise(1000, 1)
    result = widemargin.train(table.assign(y=y * 1), target="y")
    assert result.to_dict()["model"]["learned_metric"]
    assert result.model[-1].converged_
    widemargin.save(result.model, tmp_path / "a.model")
    assert np.mean(widemargin.load(tmp_path / "a.model").predict(new) == truth) > 0.9
    assert result.tunings["rbf"].best_score < 0.8


def test_it_is_chosen_for_a_numeric_target_with_steps():
    (table, y), (new, truth) = steps_among_noise(300), steps_among_noise(1000, 1)
    noise = np.random.default_rng(2).normal(0, 1, 300)
    result = widemargin.train(table.assign(y=1000 - 20 * y + noise), target="y", task="regress")
    assert isinstance(result.model[1], LearnedMetric)
    assert result.model.score(new, 1000 - 20 * truth) > 0.7


def test_on_noise_the_search_and_the_probabilities_stay_at_chance():
    (table, y), (new, truth) = pure_noise(250, 0), pure_noise(2000, 1)
    result = widemargin.train(
        table.assign(y=y), target="y", kernel="learned", probability=True, hold_out=0
    )
    assert list(result.tunings) == ["learned laplacian", "learned rbf"]
    assert max(each.best_score for each in result.tunings.values()) < 0.6
    assert log_loss(truth, result.model.predict_proba(new)) < 0.72


def test_a_promised_recall_holds_on_new_rows():
    (table, y), (new, truth) = pure_noise(250, 0), pure_noise(2000, 1)
    result = widemargin.train(
        table.assign(y=y), target="y", kernel="learned", min_recall=0.9, hold_out=0
    )
    assert result.model.predict(new)[truth == 1].mean() > 0.8


def test_it_is_not_tried_on_pixels_or_on_few_rows():
    pixels = np.random.default_rng(0).integers(0, 256, (120, 225))
    table, y = steps_among_noise(60)
    for rows in (pd.DataFrame(pixels).add_prefix("p").assign(y=[0, 1] * 60), table.assign(y=y)):
        assert list(widemargin.train(rows, target="y", hold_out=0).tunings) == ["linear", "rbf"]


def test_texts_are_refused():
    texts = [f"the {k} red fox ran past house {k * k}" for k in range(60)]
    with pytest.raises(ValueError, match="--kernel learned is for tables"):
        widemargin.train(
            pd.DataFrame({"text": texts, "y": [0, 1] * 30}), target="y", kernel="learned"
        )


@pytest.mark.parametrize("kernel", ["laplacian", "chi2", "tanimoto"])
def test_the_plain_kernels_can_be_named(kernel):
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    counts = pd.DataFrame(rng.poisson(np.where(y[:, None], [6, 1, 30], [1, 6, 30]))).add_prefix("n")
    result = widemargin.train(counts.assign(y=y), target="y", kernel=kernel)
    assert result.model[-1].kernel == kernel
    assert result.evaluation.metrics["accuracy"].value > 0.85
