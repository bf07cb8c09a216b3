import numpy as np
from conftest import names_in, save, varied
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from enface.models.encoder import unit_rows
from enface.recognition.clustering import cluster_faces
from enface.recognition.thresholds import Bar


@given(st.integers(0, 10**6), st.integers(2, 80), st.floats(0.05, 0.7))
def test_groups_are_those_of_average_linkage(seed, count, threshold):
    random = np.random.default_rng(seed)
    vectors = unit_rows(
        random.normal(size=(8, 12))[random.integers(8, size=count)] + 0.7 * random.normal(size=(count, 12))
    )
    turns, bar = random.random(count), Bar(threshold, threshold + 0.05, threshold + 0.2)
    distances = 2 - (vectors @ vectors.T - bar.between(turns[:, None], turns))
    expected = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=2).fit_predict(
        distances
    )
    groups = cluster_faces(vectors, turns, bar)
    assert adjusted_rand_score(expected, groups) == 1
    assert (np.diff(np.bincount(groups)) <= 0).all()


def test_many_copies_of_one_photo_make_one_group():
    vectors = unit_rows(np.random.default_rng(0).normal(size=(2, 64)))[[0] * 300 + [1]]
    assert cluster_faces(vectors, np.zeros(301), Bar(0.5, 0.5, 0.5)).tolist() == [0] * 300 + [1]


def test_the_command_and_the_library_group_alike(run, model, heads, blank, tmp_path):
    people = ["eileen", "grace", "grace", "eileen", "grace"]
    photos = [save(varied(heads[name], seed), tmp_path / f"in/{seed}.jpg") for seed, name in enumerate(people)]
    assert run("cluster", tmp_path / "in", "-o", tmp_path / "sheets", "--threshold", 1).code == 0
    rows = run("cluster", tmp_path / "in", "-o", tmp_path / "sheets", "--json").rows
    assert [row["faces"][0]["cluster"] for row in rows] == [2, 1, 1, 2, 1]
    assert names_in(tmp_path / "sheets") == ["group-001.jpg", "group-002.jpg"]
    assert model.cluster([*photos, blank]) == [2, 1, 1, 2, 1, None]
