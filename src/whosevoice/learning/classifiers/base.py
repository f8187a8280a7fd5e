"""What the classifiers share: scikit-learn's conventions, around one output for each class."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import ridge_regression
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from whosevoice.types import Floats, Integers


class Classifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        self._fit(X, labels)
        return self

    def outputs(self, X: Any) -> Floats:
        """[n_samples, n_classes], higher for the likelier class."""
        check_is_fitted(self)
        return self._outputs(validate_data(self, X, dtype=np.float64, reset=False))

    def decision_function(self, X: Any) -> Floats:
        outputs = self.outputs(X)
        return outputs[:, 1] - outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict(self, X: Any) -> Any:
        best = self.outputs(X).argmax(axis=1)
        return self.classes_[best]

    @abstractmethod
    def _fit(self, X: Floats, labels: Integers) -> None:
        """The labels count from 0."""

    @abstractmethod
    def _outputs(self, X: Floats) -> Floats: ...


def by_class(X: Floats, labels: Integers) -> list[Floats]:
    return [X[labels == label] for label in range(labels.max() + 1)]


def targets_for(labels: Integers, single_output: bool) -> Floats:
    """[n_samples, n_outputs]: the class's number, counted from 1, or else a 1 in the class's own column."""
    return labels[:, None] + 1.0 if single_output else np.eye(labels.max() + 1)[labels]


def nearness(numbers: Floats, n_classes: int) -> Floats:
    """A single output as one for each class, so that choosing the highest is rounding it."""
    return -np.abs(numbers - np.arange(1, n_classes + 1))


def with_ones(X: Floats) -> Floats:
    return np.column_stack([X, np.ones(len(X))])


def least_squares(rows: Floats, targets: Floats, ridge: float) -> Floats:
    """[n_columns, n_outputs]"""
    weights = ridge_regression(rows, targets, ridge, solver="cholesky", check_input=False)
    return weights.reshape(targets.shape[1], -1).T


def squared_distances(X: Floats, centres: Floats) -> Floats:
    """[n_samples, n_centres]. scikit-learn's own spends longer on checking these small arrays than on the sums."""
    squares = X @ (-2 * centres.T)
    squares += np.einsum("ij,ij->i", X, X)[:, None]
    squares += np.einsum("ij,ij->i", centres, centres)
    return np.maximum(squares, 0, out=squares)
