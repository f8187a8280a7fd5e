from itertools import islice

import numpy as np
import pytest
from imblearn.pipeline import make_pipeline
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from whosevoice.learning.classifiers import anfis, codebooks, lvq, network, radial, reduction
from whosevoice.learning.classifiers.mahalanobis import MahalanobisClassifier

CLASSIFIERS = [
    network.LevenbergMarquardtNetwork(n_epochs=10),
    radial.RadialBasisNetwork(4),
    lvq.LearningVectorQuantiser(4),
    anfis.Anfis(n_epochs=2),
    codebooks.FuzzyCMeans(4),
    codebooks.VectorQuantiser(4),
    MahalanobisClassifier(),
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [*CLASSIFIERS, reduction.DiscriminantProjection()],
    ids=lambda each: type(each).__name__,
)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize(
    "classifier",
    [
        network.LevenbergMarquardtNetwork(single_output=True),
        radial.RadialBasisNetwork(),
        lvq.LearningVectorQuantiser(),
        anfis.Anfis(single_output=True),
        codebooks.FuzzyCMeans(),
        codebooks.VectorQuantiser(),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_ring_is_told_from_its_middle(classifier):
    X, y = make_circles(600, noise=0.08, factor=0.4, random_state=0)
    assert classifier.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_networks_derivatives_match_finite_differences(rng, n_outputs):
    X, targets = rng.normal(size=(30, 4)), rng.normal(size=(30, n_outputs))
    weights = network.first_weights(X, 5, n_outputs, 0)
    weights = weights.moved(rng.normal(0, 0.5, weights.flat.size))
    zero = np.zeros(weights.flat.size)
    gradient = approx_fprime(zero, lambda step: network.squared_error(weights.moved(step), X, targets))
    np.testing.assert_allclose(-2 * network.downhill(weights, X, targets), gradient, atol=1e-4)
    jacobian = approx_fprime(zero, lambda step: (moved := weights.moved(step)).respond(moved.activations(X)).ravel())
    np.testing.assert_allclose(network.curvature(weights, X), jacobian.T @ jacobian, atol=1e-4)


def test_levenberg_marquardt_falls_every_epoch_to_a_network_that_it_can_copy(rng):
    X = rng.normal(size=(200, 2))
    targets = np.tanh(X @ [[1.5], [-1]]) + 2
    start = network.first_weights(X, 3, 1, 0)
    costs = [cost for _, cost in islice(network.levenberg_marquardt(start, X, targets, 0), 60)]
    assert (np.diff(costs) < 0).all()
    assert costs[-1] < 1e-4


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_bells_gradient_matches_finite_differences(rng, n_outputs):
    X, targets, linear = rng.normal(size=(40, 4)), rng.normal(size=(40, n_outputs)), rng.normal(size=(80, n_outputs))
    bells = anfis.first_bells(X) * rng.uniform(0.7, 1.3, (3, 4, 2))

    def error(flat):
        return np.square(anfis.design(flat.reshape(bells.shape), X) @ linear - targets).sum()

    expected = approx_fprime(bells.ravel(), error)
    np.testing.assert_allclose(anfis.bell_gradient(bells, linear, X, targets).ravel(), expected, atol=1e-3)


def test_anfis_has_the_reports_size_and_both_halves_of_it_learn():
    X, y = make_blobs(900, 4, centers=3, cluster_std=3, random_state=0)
    model = anfis.Anfis(single_output=True).fit(X, y)
    assert (len(model.conclusions()), model.linear_.size, model.bells_.size) == (16, 80, 24)
    assert model.training_errors_[-1] < model.training_errors_[0]
    assert model.score(X, y) > 0.8
    with pytest.raises(ValueError, match="65536 rules"):
        anfis.Anfis().fit(np.tile(X, 4), y)


def test_the_step_follows_the_errors():
    assert [anfis.next_step(1, each) for each in ([5, 4, 3, 2, 1], [1, 2, 1, 2, 1], [3, 2, 1])] == [1.1, 0.9, 1]


@pytest.mark.parametrize("fuzziness", [1.2, 2])
def test_fuzzy_c_means_lowers_the_textbook_objective(rng, fuzziness):
    X = rng.normal(size=(200, 3))
    centres, totals = X[:4] + 0.1, []
    for _ in range(6):
        distances = cdist(centres, X)
        shares = 1 / ((distances[:, None] / distances) ** (2 / (fuzziness - 1))).sum(axis=1)
        costs = codebooks.fuzzy_costs(X, centres, fuzziness)
        np.testing.assert_allclose(costs, (shares**fuzziness * distances**2).sum(axis=0))
        totals.append(costs.sum())
        centres = codebooks.fuzzy_step(X, centres, fuzziness)
    assert (np.diff(totals) < 0).all()
    np.testing.assert_allclose(codebooks.memberships(np.array([[0.0], [1]]), fuzziness), [[1], [0]], atol=1e-9)


def test_a_codebook_has_the_size_asked_for_even_of_samples_that_repeat(rng):
    assert codebooks.codebook(rng.normal(size=(100, 3)), 11).shape == (11, 3)
    assert set(codebooks.codebook(np.repeat([[0.0], [1]], 20, axis=0), 8).round(6).ravel()) == {0, 1}


def test_a_prototype_is_drawn_by_its_own_class_and_repelled_by_another():
    centres = np.array([[0.0], [10.0]])
    lvq.present(np.array([[1.0], [8.0]]), np.array([0, 0]), np.arange(2), np.full(2, 0.5), centres, np.arange(2))
    assert centres.ravel().tolist() == [0.5, 11]


def test_mahalanobis_distances_match_scipys(rng):
    X, y = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3)), np.arange(200) % 2
    own = X[y == 1]
    expected = cdist(X, [own.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(own.T, bias=True)))[:, 0]
    np.testing.assert_allclose(-MahalanobisClassifier(0).fit(X, y).outputs(X)[:, 1], expected**2, rtol=1e-3)


def test_condensing_keeps_few_samples_that_classify_them_all():
    X, y = make_blobs(600, centers=3, cluster_std=1.5, random_state=1)
    kept, labels = reduction.Condensing().fit_resample(X, y)
    assert len(kept) < 100
    assert KNeighborsClassifier(1).fit(kept, labels).score(X, y) == 1


def test_the_projection_begins_with_fishers_direction_and_goes_on_to_the_spread(rng):
    X, y = rng.normal(size=(4000, 5)), np.arange(4000) % 2
    X[y == 1] = X[y == 1] * [1, 1, 1, 3, 1] + [0, 2, 0, 0, 0]
    projected = reduction.DiscriminantProjection(2).fit_transform(X, y)
    fishers = LinearDiscriminantAnalysis().fit_transform(X, y)[:, 0]
    assert abs(np.corrcoef(projected[:, 0], fishers)[0, 1]) > 0.9999
    assert abs(np.corrcoef(projected[:, 1], X[:, 3])[0, 1]) > 0.99


def test_the_steps_fit_in_a_pipeline():
    X, y = make_blobs(600, 6, centers=3, random_state=0)
    steps = reduction.Codebooks(16), reduction.Condensing(), reduction.DiscriminantProjection()
    pipeline = make_pipeline(*steps[::2], steps[1], KNeighborsClassifier(1)).fit(X, np.array(list("abc"))[y])
    assert pipeline.score(X, np.array(list("abc"))[y]) > 0.99
    assert pipeline[-1].n_samples_fit_ < 10
