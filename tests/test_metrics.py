"""Against scikit-learn, and against cases small enough to work out on paper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from enface.evaluation import metrics
from enface.evaluation.benchmark import Features, Result, average_splits
from enface.evaluation.trials import PairTrial, SearchTrial, TemplatePairTrial, TemplateSet

seeds = st.integers(0, 10**6)


def tied_scores(seed):
    random = np.random.default_rng(seed)
    same = np.append([True, False], random.random(60) < 0.4)
    return (random.normal(size=62) + same).round(1), same


def at_angles(*degrees):
    """Features in a plane, so that a score is the cosine of a difference. NaN is a face not found."""
    angles = np.radians(degrees)
    vectors = np.nan_to_num(np.column_stack([np.cos(angles), np.sin(angles)]))
    return Features(vectors.astype(np.float32), 0 * angles, np.ones(len(angles)))


@given(seeds)
def test_the_roc_and_its_area_are_scikit_learn_s(seed):
    scores, same = tied_scores(seed)
    ours = metrics.roc(scores, same)
    assert np.allclose(ours, reference.roc_curve(same, scores, drop_intermediate=False))
    assert metrics.area_under(*ours[:2]) == pytest.approx(reference.roc_auc_score(same, scores))


@given(seeds, st.sampled_from([0, 0.01, 0.1, 0.5]))
def test_rates_and_thresholds_are_the_best_by_exhaustion(seed, limit):
    scores, same = tied_scores(seed)
    accepted = scores >= np.append(scores, np.inf)[:, None]
    allowed = accepted[accepted[:, ~same].mean(axis=1) <= limit]
    assert metrics.rate_at(*metrics.roc(scores, same)[:2], limit) == pytest.approx(allowed[:, same].mean(axis=1).max())
    assert ((scores >= metrics.best_threshold(scores, same)) == same).sum() == (accepted == same).sum(axis=1).max()


@given(seeds)
def test_ranks_are_scikit_learn_s_top_k(seed):
    random = np.random.default_rng(seed)
    scores, people = random.normal(size=(30, 8)), random.integers(8, size=30)
    ranks = metrics.mate_ranks(scores, people[:, None] == np.arange(8))
    for top in (1, 5):
        assert np.mean(ranks <= top) == reference.top_k_accuracy_score(people, scores, k=top, labels=range(8))


def test_equal_error_rate_on_paper():
    # Between 0.4 and 0.6, one of four genuine pairs is rejected and one of four impostors accepted.
    scores, same = np.array([0.9, 0.8, 0.6, 0.3, 0.7, 0.4, 0.2, 0.1]), np.arange(8) < 4
    assert metrics.equal_error_rate(*metrics.roc(scores, same)[:2]) == 0.25


def test_a_fold_never_sets_its_own_threshold():
    # Each fold alone is separable, but the other fold's threshold (0.7 or 0.3) costs it one pair.
    right = metrics.cross_validated(np.array([0.4, 0.2, 0.8, 0.6]), np.array([True, False] * 2), np.array([1, 1, 2, 2]))
    assert right.tolist() == [False, True, True, False]


def test_a_tie_is_no_identification():
    assert metrics.mate_ranks(np.array([[0.5, 0.5, 0.1]]), np.array([[True, False, False]])).tolist() == [2]


def test_a_pair_without_a_face_is_wrong_whatever_its_label():
    second, same = np.array([1, 2, 1, 2, 1, 2, 3, 3]), np.array([True, False] * 4)
    result = PairTrial("", np.zeros(8, int), second, same, np.repeat([1, 2, 3, 4], 2)).run(at_angles(0, 10, 80, np.nan))
    assert (result.figures["accuracy"], result.counts["pairs"], result.counts["pairs_without_a_face"]) == (75, 8, 2)


def test_a_video_s_frames_count_as_one_photo():
    pooled = TemplateSet(np.arange(5), np.zeros(5, int), np.array([7, 7, 7, 7, 8])).pool(at_angles(0, 0, 0, np.nan, 90))
    assert np.allclose(pooled, [[0.5**0.5] * 2])


def test_a_template_without_a_face_is_never_accepted():
    templates, same = TemplateSet.singles(np.arange(4)), np.array([True, False, True])
    trial = TemplatePairTrial("", templates, np.zeros(3, int), np.array([1, 2, 3]), same, [1])
    assert trial.run(at_angles(0, 10, 80, np.nan)).figures == {"tar@far=1": 50}


def test_an_open_set_search_on_paper():
    # Enrolled: a at 0 and b at 90. The probes of a: a near one, one further off than the stranger at 110 is
    # from b, one nearer to b, and one not found.
    gallery, probes = TemplateSet.singles(np.arange(2)), TemplateSet.singles(np.arange(2, 7))
    trial = SearchTrial("", gallery, np.array(list("ab")), probes, np.array(list("aaaax")))
    figures = trial.run(at_angles(0, 90, 5, 30, 60, np.nan, 110)).figures
    assert (figures["rank1"], figures["rank5"], figures["tpir@fpir=0.1"]) == (50, 75, 25)


def test_splits_are_averaged():
    merged = average_splits([Result("", {"rank1": value}, {"probes": 5}) for value in (80, 90)])
    assert (merged.figures, merged.spreads, merged.counts) == ({"rank1": 85}, {"rank1": 5}, {"probes": 10, "splits": 2})
