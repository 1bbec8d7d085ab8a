"""Models to export."""

from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

from tests.samples import CLASSIFIERS, OTHERS, sample_for
from widemargin import SGDSVC, SVC, LinearSVC, ThresholdClassifier

MODELS = [*CLASSIFIERS, *OTHERS, SVC(kernel="sigmoid", break_ties=False), SGDSVC()]
MOVED = [
    SVC(probability=True),
    ThresholdClassifier(LinearSVC(), 0.3, pos_label=0),
    ThresholdClassifier(SVC(probability=True), 0.7),
]


def trained(model, classes):
    X, y = sample_for(model, rows=150, classes=classes, distance=4)
    X = X * [1, 10, 0.1, 1] + 5
    return make_pipeline(RobustScaler(), StandardScaler(), clone(model)).fit(X[:90], y[:90]), X[90:]
