"""The Mahalanobis distance classifier. scikit-learn's quadratic discriminant adds each class's volume and prior."""

import numpy as np

from whosevoice.learning.classifiers.base import Classifier, by_class
from whosevoice.types import Floats, Integers

_RIDGE = 1e-6


class MahalanobisClassifier(Classifier):
    """A class's covariance leans on that of all classes, which counts for `n_prior` samples of its own."""

    def __init__(self, n_prior: float = 1.0) -> None:
        self.n_prior = n_prior

    def _fit(self, X: Floats, labels: Integers) -> None:
        classes = by_class(X, labels)
        self.means_ = np.array([own.mean(axis=0) for own in classes])
        scatters = np.array([(own - mean).T @ (own - mean) for own, mean in zip(classes, self.means_, strict=True)])
        pooled = scatters.sum(axis=0) / len(X)
        covariances = (scatters + self.n_prior * pooled) / (np.bincount(labels) + self.n_prior)[:, None, None]
        ridge = _RIDGE * (pooled.diagonal().mean() or 1) * np.eye(X.shape[1])
        self.whitenings_ = np.linalg.inv(np.linalg.cholesky(covariances + ridge))

    def _outputs(self, X: Floats) -> Floats:
        whitened = ((X - mean) @ whitening.T for mean, whitening in zip(self.means_, self.whitenings_, strict=True))
        return -np.column_stack([np.einsum("ij,ij->i", each, each) for each in whitened])
