from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import enface
from enface.models.encoder import unit_rows
from enface.models.specs import Thresholds
from enface.recognition.calibration import LabelledFaces, count_errors, fit_thresholds
from enface.recognition.search import Templates
from enface.recognition.thresholds import Bar, search_rate

NORMAL_TAIL = {rate: -0.05 * NormalDist().inv_cdf(rate) for rate in (1e-1, 1e-2, 1e-3, 1e-4)}


def crowd(seed, people=300):
    """Two faces a person. Half are profiles, which all lean one way, as a recogniser's do."""
    random = np.random.default_rng(seed)
    labels, turns = np.repeat(np.arange(people), 2), random.integers(2, size=2 * people).astype(float)
    vectors = (
        random.normal(size=(people, 128))[labels] + 0.5 * random.normal(size=(2 * people, 128)) + 0.4 * turns[:, None]
    )
    return LabelledFaces(unit_rows(vectors), turns, labels)


@given(st.floats(-12, -0.5))
def test_a_normal_tail_is_followed_within_and_beyond_the_table(exponent):
    bar = Bar.at(Thresholds(frontal=NORMAL_TAIL, mixed=NORMAL_TAIL, turned=NORMAL_TAIL), 10**exponent)
    assert bar.frontal == pytest.approx(-0.05 * NormalDist().inv_cdf(10**exponent))


def test_fitted_thresholds_hold_their_rate_on_new_people_in_each_pose():
    bar, others = Bar.at(fit_thresholds(crowd(0)), 1e-2), crowd(1)
    assert bar.turned > bar.frontal + 0.08
    for faces in (others, others[others.turns == 0], others[others.turns == 1]):
        errors = count_errors(faces, bar, "all")
        assert errors.false_match_rate == pytest.approx(1e-2, rel=0.5)
        assert errors.false_non_match_rate == 0


def test_too_few_faces_are_refused():
    with pytest.raises(enface.ConfigError, match="needs 500 pairs"):
        fit_thresholds(crowd(0, people=5))


@given(st.integers(0, 10**7))
def test_a_search_of_any_size_is_held_to_three_times_the_rate(people):
    rate = search_rate(1e-3, people)
    assert 0 < rate <= 1e-3
    assert people * rate <= 3e-3 + 1e-12


def test_templates_weigh_photos_by_quality():
    east, north = np.eye(2, dtype=np.float32)
    pooled = Templates.pooled(["a", "b", "a"], [east, east, north], np.array([0.8, 1, 0.6]), np.array([0, 0, 1.0]))
    assert np.allclose(pooled.signatures, [[0.8, 0.6], [1, 0]])
    assert np.allclose(pooled.turns, [0.6 / 1.4, 0])


def test_a_blurred_photo_counts_for_less(model, heads):
    sharp, blurred = model.scan([heads["grace"], heads["grace"].resize((32, 32)).resize((256, 256))], "embed")
    assert blurred.main.quality < 0.75 * sharp.main.quality
