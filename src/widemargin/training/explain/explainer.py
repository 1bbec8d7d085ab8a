"""Explain any fitted model's scores by the columns of the file that it reads."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.matrices import dense
from widemargin.features.encoder import Encoder
from widemargin.features.fields import Fields
from widemargin.features.kinds import DATE, NUMBER, TEXT
from widemargin.features.profile import TYPICAL_ROWS
from widemargin.features.text import Bag
from widemargin.models.kernel import KernelModel
from widemargin.models.linear import LinearModel
from widemargin.readers.table import Table
from widemargin.selection.answers import Answers
from widemargin.selection.pipelines import transform, unwrap
from widemargin.training.explain.explanation import Explanation
from widemargin.training.explain.scores import contrast, problem_scores, reported
from widemargin.training.explain.shapley import (
    PERMUTATIONS,
    POWERS,
    Attribution,
    LinearShapley,
    ProductShapley,
    SampledShapley,
)
from widemargin.training.predict import Predictor

_SCALERS = MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler


@dataclass(frozen=True)
class _Terms:
    """Where one bag's terms are among the groups of features."""

    bag: Bag
    text: int  # its place among the texts
    column: int
    first: int


class Explainer:
    """Splits a model's scores among its columns. Make it once, and use it for any number of rows.

    `background` is parsed rows to compare with. By default they are the typical rows in the
    model's profile or, without one, its support vectors or a row of zeros.
    """

    def __init__(self, predictor: Predictor, background: Any = None) -> None:
        self._predictor, schema = predictor, predictor.schema
        self._inner_steps, self._svm = unwrap(predictor.estimator)
        if background is None and schema.profile is not None:
            typical = schema.profile.typical
            background = typical if schema.kinds or schema.handwriting else typical.numbers
        steps = [step for _, step in predictor.steps + self._inner_steps]
        n_vectors = sum(step.n_vectors_ for step in steps if isinstance(step, Encoder))
        self.columns, self._sources = schema.parts(), schema.sources(n_vectors)
        kinds = zip(self.columns, schema.kinds or (), strict=False)
        texts = {name for name, kind in kinds if kind == TEXT}
        self._unordered = set(self.columns) if schema.handwriting else texts
        sources = _feature_sources(steps, self._sources)
        # Steps that mix columns, such as a normaliser, become part of what is explained.
        self._encoded = sources is not None
        sources = self._sources if sources is None else sources
        groups, self._terms = self._group(sources, steps)
        columns = np.empty(groups.max() + 1, np.intp)
        columns[groups] = sources
        entries = np.ones(len(columns)), columns, np.arange(len(columns) + 1)
        self._to_columns = sp.csr_array(entries, (len(columns), len(self.columns)))
        self._attribution = self._choose_attribution(groups, background)

    def explain(self, data: Any, max_rows: int | None = None) -> Explanation:
        """Return the shares of rows in any form that the model takes, or of a random sample."""
        records = self._predictor.schema.records(data)
        return self.explain_parsed(self._predictor.schema.transform(records), max_rows, records)

    def explain_parsed(
        self, parsed: Any, max_rows: int | None = None, records: Any = None
    ) -> Explanation:
        """Explain rows that the schema has parsed. `records` have their cells as written."""
        if max_rows is not None and max_rows < 1:
            raise ValueError("At least one row must be explained.")
        sample = np.arange(parsed.shape[0])
        if max_rows is not None and max_rows < len(sample):
            sample = np.sort(np.random.default_rng(0).choice(sample, max_rows, replace=False))
            parsed, records = (
                parsed[sample],
                records.rows(sample) if isinstance(records, Table) else None,
            )
        X, fields = self._inputs(parsed), Fields.of(parsed)
        scores, places, classes = self._scores(X), np.zeros(X.shape[0], np.intp), None
        if scores.shape[1] > 1:
            answers = Answers.of(self._predictor.estimator, self._predictor.encode(parsed))
            places, classes = answers.winners, np.array(self._predictor.spellings)[answers.winners]
        parts, own, base = [], np.empty(len(scores)), np.empty(len(scores))
        for place in np.unique(places).tolist():
            rows, weights = np.flatnonzero(places == place), contrast(self._svm, place)
            part, base[rows] = self._attribution.shares(X[rows], weights)
            own[rows] = scores[rows] @ weights
            parts.append(part)
        shares = sp.vstack(parts, "csr") if sp.issparse(parts[0]) else np.vstack(parts)
        shares = shares[places.argsort(kind="stable").argsort()]
        if classes is None:
            own, base, slopes = self._as_reported(own, base)
            shares = sp.diags_array(slopes) @ shares
        by_column = shares @ self._to_columns
        return Explanation(
            rows=sample,
            columns=self.columns,
            shares=by_column if sp.issparse(fields.numbers) else dense(by_column),
            scores=own,
            base=base,
            classes=classes,
            unordered=self._unordered,
            values=partial(self._values, records, fields),
            words=partial(self._words, fields, shares),
        )

    @property
    def work(self) -> float:
        """Roughly the arithmetic operations that one row takes."""
        model = getattr(self._svm, "model_", None)
        scoring = model.support.vectors.size if isinstance(model, KernelModel) else 1000
        if isinstance(self._attribution, SampledShapley):
            return float(scoring * PERMUTATIONS * min(self._to_columns.shape[0], 200))
        return 100.0 * scoring

    def _group(self, sources: Indices, steps: Sequence[Any]) -> tuple[Indices, list[_Terms]]:
        """Put each column's features in one group, but each of a text's terms in its own."""
        bags = [bags for step in steps if isinstance(step, Encoder) for bags in step.bags_]
        count = len(sources) - sum(len(bag.idf) for own in bags for bag in own)  # terms come last
        used, groups = np.unique(sources[:count], return_inverse=True)
        terms, first = [], len(used)
        for text, own in enumerate(bags):
            for bag in own:
                terms.append(_Terms(bag, text, int(sources[count + first - len(used)]), first))
                first += len(bag.idf)
        return np.append(groups, np.arange(len(used), first)), terms

    def _choose_attribution(self, groups: Indices, parsed: Any) -> Attribution:
        model = getattr(self._svm, "model_", None) if self._encoded else None
        if parsed is not None:
            background = self._inputs(parsed)
        elif isinstance(model, KernelModel) and len(model.support.indices):
            vectors = model.support.vectors
            background = vectors[:: 1 + vectors.shape[0] // TYPICAL_ROWS]
        else:
            background = np.zeros((1, len(groups)))
        if isinstance(model, LinearModel):
            return LinearShapley(model, groups, background)
        if isinstance(model, KernelModel) and model.kernel.name in POWERS:
            return ProductShapley(model, groups, background)
        return SampledShapley(self._scores, groups, background)

    def _features(self, parsed: Any) -> Matrix:
        X = transform(self._inner_steps, self._predictor.encode(parsed))
        return X if sp.issparse(X) else np.asarray(X)

    def _inputs(self, parsed: Any) -> Matrix:
        """Return the matrix whose columns the shares are computed for."""
        return self._features(parsed) if self._encoded else parsed

    def _scores(self, X: Matrix) -> Floats:
        return problem_scores(self._svm, X if self._encoded else self._features(X))

    def _as_reported(self, scores: Floats, base: Floats) -> tuple[Floats, Floats, Floats]:
        """Return scores and bases after any calibration or scaling, and the slope between them."""
        steps = np.where(np.abs(scores - base) < 1e-6, 1e-6, scores - base)
        own, usual, stepped = (
            reported(self._predictor.estimator, each[:, None])
            for each in (scores, base, base + steps)
        )
        return own, usual, (stepped - usual) / steps

    def _values(self, records: Any, fields: Fields, column: int) -> NDArray[Any]:
        schema = self._predictor.schema
        if schema.handwriting:
            return np.full(fields.shape, np.nan)
        kind = schema.kinds[column] if schema.kinds else NUMBER
        place = int(np.argmax(self._sources == column))
        if kind not in (NUMBER, DATE) and records is None:
            words = np.hstack([fields.categories, fields.texts])
            return words[:, place - fields.numbers.shape[1]]
        if kind not in (NUMBER, DATE):
            cells, codes = records.distinct(
                schema.places(records.header, len(records.columns))[column]
            )
            return np.asarray(np.array(cells, object)[codes])
        values = dense(fields.numbers[:, [place]])[:, 0]
        return np.asarray((86400 * values).round().astype("M8[s]") if kind == DATE else values)

    def _words(self, fields: Fields, shares: Matrix, row: int) -> dict[tuple[int, str], float]:
        sums = defaultdict[tuple[int, str], float](float)
        for terms in self._terms:
            own = slice(*shares.indptr[row : row + 2])
            places = (shares.indices[own] - terms.first).tolist()
            amounts = dict(zip(places, shares.data[own].tolist(), strict=True))
            for word, share in terms.bag.by_word(fields.texts[row, terms.text], amounts).items():
                sums[terms.column, word] += share
        return sums


def _feature_sources(steps: Sequence[Any], sources: Indices) -> Indices | None:
    """Return each feature's column, unless a step makes a feature of several columns."""
    for step in steps:
        if hasattr(step, "sources_"):
            sources = sources[step.sources_]
        elif not (isinstance(step, _SCALERS) or _imputes_in_place(step)):
            return None
    return sources


def _imputes_in_place(step: Any) -> bool:
    if not isinstance(step, SimpleImputer):
        return False
    return not step.add_indicator and len(step.get_feature_names_out()) == step.n_features_in_
