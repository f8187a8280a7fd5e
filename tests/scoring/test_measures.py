from dataclasses import astuple

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_curve

from whosevoice.scoring.measures import infer_speakers, intervals, measure


def trials(targets, non_targets):
    return np.r_[targets, non_targets].astype(float), np.arange(len(targets) + len(non_targets)) < len(targets)


def test_cases_small_enough_to_check_by_hand():
    assert measure(*trials([2, 3], [0, 1])).eer == 0
    assert measure(*trials([1, 3, 4, 5], [-2, -1, 0, 2])).eer == pytest.approx(0.25)
    assert measure(*trials([1, 3, 4, 5], [-2, -1, 0, 2])).min_dcf == pytest.approx(0.25)
    tied = measure(*trials([0, 0], [0, 0, 0]))
    assert (tied.eer, tied.min_dcf, tied.cllr, tied.min_cllr) == pytest.approx((0.5, 1, 1, 1))


def test_true_gaussian_llrs_have_the_eer_of_theory_and_nothing_to_recalibrate():
    rng = np.random.default_rng(0)
    measures = measure(*trials(rng.normal(4.5, 3, 100_000), rng.normal(-4.5, 3, 300_000)))
    assert measures.eer == pytest.approx(norm.cdf(-1.5), abs=0.002)
    assert 0 <= measures.cllr - measures.min_cllr < 0.002


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_scikit_learn_on_scores_with_ties(seed):
    rng = np.random.default_rng(seed)
    scores, is_target = trials(rng.normal(2, 2, 80).round(1), rng.normal(-1, 1, 300).round(1))
    measures = measure(scores, is_target)
    false_accepts, hits, _ = roc_curve(is_target, scores, drop_intermediate=False)
    assert measures.eer == pytest.approx(np.interp(0, false_accepts + hits - 1, false_accepts))
    assert measures.min_dcf == pytest.approx(min(1 - hits + 9.9 * false_accepts))
    odds = IsotonicRegression().fit_transform(scores, is_target).clip(1e-12, 1 - 1e-12)
    best = odds / (1 - odds) * 300 / 80
    least = (np.log2(1 + 1 / best[is_target]).mean() + np.log2(1 + best[~is_target]).mean()) / 2
    assert measures.min_cllr == pytest.approx(least, abs=1e-6)


def test_intervals_widen_when_errors_belong_to_speakers():
    rng = np.random.default_rng(0)
    own = np.repeat(np.arange(20), 100)
    speakers = np.r_[np.c_[own, own], np.c_[own, (own + rng.integers(1, 20, len(own))) % 20]]
    scores, is_target = trials(rng.normal(2, 2, 20)[own] + rng.normal(0, 0.3, len(own)), rng.normal(-2, 2, len(own)))
    low, high = intervals(scores, is_target, speakers, 100)
    shuffled = np.r_[rng.permutation(scores[is_target]), scores[~is_target]]
    shuffled_low, shuffled_high = intervals(shuffled, is_target, speakers, 100)
    assert low.eer < measure(scores, is_target).eer < high.eer
    assert high.eer - low.eer > 2 * (shuffled_high.eer - shuffled_low.eer)


def test_target_trials_join_recordings_into_speakers():
    speakers = infer_speakers(np.array([[0, 1], [1, 2], [3, 4], [0, 3]]), np.array([True, True, True, False]))
    assert speakers.tolist() == [[0, 0], [0, 0], [1, 1], [0, 1]]


def test_intervals_are_those_of_writing_out_each_resampled_list():
    rng = np.random.default_rng(1)
    speakers = rng.integers(6, size=(900, 2))
    is_target = speakers[:, 0] == speakers[:, 1]
    scores = rng.normal(np.where(is_target, 2, -2), 2).round(1)
    rng, resampled = np.random.default_rng(0), []
    for _ in range(30):
        draws = np.bincount(rng.integers(6, size=6), minlength=6)[speakers]
        repeats = np.where(is_target, draws[:, 0], draws.prod(axis=1))
        resampled.append(astuple(measure(scores.repeat(repeats), is_target.repeat(repeats))))
    found = [astuple(each) for each in intervals(scores, is_target, speakers, 30)]
    expected = np.percentile(resampled, (2.5, 97.5), axis=0)
    expected[1, 1::2] *= np.maximum(astuple(measure(scores, is_target)) / np.mean(resampled, axis=0), 1)[1::2] ** 2
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_intervals_mostly_hold_the_measures_of_the_population():
    rng = np.random.default_rng(0)
    own, models = np.repeat(np.arange(40), 10), rng.integers(40, size=2000)
    speakers = np.r_[np.c_[own, own], np.c_[models, (models + rng.integers(1, 40, 2000)) % 40]]
    is_target = speakers[:, 0] == speakers[:, 1]
    means = (np.r_[rng.normal(4, 1, 40)[own], rng.normal(-2, 1, 40)[speakers[~is_target]].sum(1)] for _ in range(100))
    lists = [rng.normal(each, 1.8) for each in means]
    truth = astuple(measure(np.concatenate(lists), np.tile(is_target, len(lists))))
    ends = np.array([[astuple(end) for end in intervals(each, is_target, speakers, 100)] for each in lists])
    assert np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1]), axis=0).min() >= 0.85
