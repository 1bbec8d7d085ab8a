"""A pytest plug-in that puts our classes in the place of those in `sklearn.svm`."""

import sklearn.svm
import sklearn.svm._bounds

import widemargin

for name in sklearn.svm.__all__:
    setattr(sklearn.svm, name, getattr(widemargin, name))
sklearn.svm._bounds.l1_min_c = widemargin.l1_min_c
