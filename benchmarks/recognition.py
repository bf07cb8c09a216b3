"""Galleries and clusters: python benchmarks/recognition.py CFP_IMAGES [--pack PACK] [--size PEOPLE]"""

import argparse
import tempfile
import timeit
from pathlib import Path

import numpy as np
from sklearn.metrics.cluster import pair_confusion_matrix

import enface
from enface.models.encoder import unit_rows
from enface.recognition.gallery_file import Entry, GalleryFile


def open_set(model, people, scratch):
    """The first third of the people are enrolled from three frontal photos each; the rest are strangers."""
    known, strangers = people[: len(people) // 3], people[len(people) // 3 :]
    with enface.Gallery(scratch / "small.db", model) as gallery:
        for person in known:
            gallery.add(person.name, sorted(person.glob("frontal/*"))[:3], face=1)

        def names(some, pattern, skip=0):
            photos = [photo for person in some for photo in sorted(person.glob(pattern))[skip:]]
            found = [faces[0].name if faces else None for faces in gallery.identify(photos)]
            return np.array(found), np.array([photo.parent.parent.name for photo in photos])

        print(f"{len(known)} enrolled, {len(strangers)} strangers")
        print(f"other frontal photos named rightly: {np.equal(*names(known, 'frontal/*', 3)).mean():.1%}")
        print(f"profiles named rightly: {np.equal(*names(known, 'profile/*')).mean():.1%}")
        for view in ("profile", "frontal"):
            print(f"strangers' {view} photos given a name: {names(strangers, f'{view}/*')[0].astype(bool).mean():.1%}")


def clusters(model, people):
    photos = [photo for person in people for photo in sorted(person.glob("*/*"))]
    groups = [-row if group is None else group for row, group in enumerate(model.cluster(photos))]
    (_, wrongly_joined), (split, joined) = pair_confusion_matrix([photo.parent.parent.name for photo in photos], groups)
    print(f"{len(set(groups))} clusters, pairwise F1 {2 * joined / (2 * joined + wrongly_joined + split):.3f}")


def large_search(model, photo, size, scratch):
    vectors = unit_rows(np.random.default_rng(0).standard_normal((size, 512), np.float32))
    file = GalleryFile(scratch / "large.db", create=True)
    file.insert(
        (Entry(str(n), str(n), 1, 1.0, 0.0, b"", vector) for n, vector in enumerate(vectors)), model.fingerprint
    )
    file.close()
    (scan,) = model.scan(photo, "embed")
    with enface.Gallery(scratch / "large.db", model) as gallery:
        loading = timeit.timeit(lambda: gallery.search([]), number=1)
        jobs = (lambda: gallery.search(scan.sightings, top=5), lambda: vectors @ scan.main.signature)
        ours, bare = np.median([[timeit.timeit(job, number=1) for job in jobs] for _ in range(60)], axis=0)
    print(f"{size} people: load {loading:.1f} s, query {1e3 * ours:.2f} ms, {ours / bare:.2f}x a bare product")


def main(images, pack, size):
    model, people = enface.load(pack), sorted(images.iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        open_set(model, people, Path(scratch))
        clusters(model, people)
        large_search(model, next(people[0].glob("frontal/*")), size, Path(scratch))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--pack", type=Path, help="default: the bundled pack")
    parser.add_argument("--size", type=int, default=100_000, help="of the large gallery")
    main(**vars(parser.parse_args()))
