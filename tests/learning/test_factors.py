import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal

from whosevoice.learning.factors import Subspace, fit_subspace, improve
from whosevoice.learning.plda import fit_plda


def drawn_statistics(loadings, n_recordings, rng):
    counts = rng.uniform(1, 30, (n_recordings, loadings.shape[1], 1))
    offsets = np.tensordot(rng.normal(size=(n_recordings, len(loadings))), loadings, 1)
    sums = counts * offsets + np.sqrt(counts) * rng.normal(size=offsets.shape)
    return np.concatenate([counts, sums], axis=2).astype(np.float32)


def as_one_gaussian(loadings, statistics):
    """The mean offsets of a recording, and their covariance under the model, with no shortcut."""
    flat, counts = loadings.reshape(len(loadings), -1), np.repeat(statistics[:, 0], loadings.shape[2])
    return statistics[:, 1:].ravel() / counts, flat.T @ flat + np.diag(1 / counts)


def test_factors_are_the_conditional_mean_of_the_joint_gaussian():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(3, 4, 5))
    statistics = drawn_statistics(loadings, 6, rng)
    for found, each in zip(Subspace(loadings).factors(statistics), statistics, strict=True):
        offsets, covariance = as_one_gaussian(loadings, each)
        assert found == pytest.approx(loadings.reshape(3, -1) @ np.linalg.solve(covariance, offsets), abs=1e-4)


def test_em_never_lowers_the_likelihood_and_finds_the_subspace():
    rng = np.random.default_rng(1)
    truth = rng.normal(size=(2, 4, 3))
    statistics = drawn_statistics(truth, 300, rng)
    subspace, likelihoods = fit_subspace(lambda: [statistics], 2, 0), []
    for _ in range(6):
        subspace = improve(subspace, np.array_split(statistics, 3))
        pairs = (as_one_gaussian(subspace.loadings.astype(float), each) for each in statistics)
        likelihoods.append(sum(multivariate_normal.logpdf(x, cov=covariance) for x, covariance in pairs))
    assert np.diff(likelihoods).min() > -0.01
    assert subspace_angles(subspace.loadings.reshape(2, -1).T, truth.reshape(2, -1).T).max() < 0.05


def test_plda_recovers_its_covariances_and_scores_as_the_joint_gaussian():
    rng = np.random.default_rng(2)
    between, within = (each @ each.T + np.eye(3) / 4 for each in rng.normal(size=(2, 3, 3)))
    speakers = np.repeat(np.arange(3000), rng.integers(1, 5, 3000))
    voices = rng.multivariate_normal(np.full(3, 5), between, 3000)
    vectors = voices[speakers] + rng.multivariate_normal(np.zeros(3), within, len(speakers))
    plda = fit_plda(vectors, speakers, n_iterations=30)
    back = np.linalg.inv(plda.basis.astype(float))
    b, w = back.T * plda.between @ back, back.T @ back
    assert b == pytest.approx(between, abs=0.1 * between.max())
    assert w == pytest.approx(within, abs=0.1 * within.max())

    def one_speaker(rows):
        covariance = np.kron(np.ones((len(rows),) * 2), b) + np.kron(np.eye(len(rows)), w)
        return multivariate_normal.logpdf((rows - plda.centre).ravel(), cov=covariance)

    found = plda.llrs(plda.project(vectors[:2]).mean(0)[None], np.array([2.0]), plda.project(vectors[2:3]))
    assert found[0, 0] == pytest.approx(
        one_speaker(vectors[:3]) - one_speaker(vectors[:2]) - one_speaker(vectors[2:3]), abs=1e-3
    )
