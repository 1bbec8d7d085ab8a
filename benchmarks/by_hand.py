"""What a user of pandas and scikit-learn would write in place of each command.

python by_hand.py COMMAND DATA MODEL ... Each imports only what it needs, as such a script would.
"""

import pickle
import sys
from pathlib import Path

import pandas as pd


def train(X, y, model: str, kind: str) -> None:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC, LinearSVC

    if kind == "online":
        from sklearn.linear_model import SGDClassifier

        svm = SGDClassifier()
    elif kind == "intelex":
        from sklearnex import svm as intelex

        svm = intelex.SVC(cache_size=4000)
    else:
        svm = LinearSVC(loss="hinge") if kind == "linear" else SVC(cache_size=4000)
    Path(model).write_bytes(pickle.dumps(make_pipeline(StandardScaler(), svm).fit(X, y)))


def predict(X, _, model: str) -> None:
    fitted = _load(model)
    scores = fitted.decision_function(X)
    table = pd.DataFrame({"prediction": fitted.classes_[(scores > 0) * 1], "decision": scores})
    table.to_csv(sys.stdout, index=False)


def evaluate(X, y, *models: str) -> None:
    from sklearn import metrics

    for fitted in map(_load, models):
        scores = fitted.decision_function(X)
        print(metrics.classification_report(y, fitted.classes_[(scores > 0) * 1]))
        print(metrics.roc_auc_score(y, scores), metrics.average_precision_score(y, scores))


def update(X, y, model: str) -> None:
    fitted, right = _load(model), 0
    X, y = fitted[0].transform(X), y.to_numpy()
    for first in range(0, len(y), 50):
        rows, labels = X[first : first + 50], y[first : first + 50]
        right += (fitted[1].predict(rows) == labels).sum()
        fitted[1].partial_fit(rows, labels)
    Path(f"{model}.new").write_bytes(pickle.dumps(fitted))
    print(right / len(y))


def _load(model: str):
    return pickle.loads(Path(model).read_bytes())


if __name__ == "__main__":
    command, data, *rest = sys.argv[1:]
    table = pd.read_csv(data, engine="pyarrow")
    globals()[command](table.drop(columns="label"), table["label"], *rest)
