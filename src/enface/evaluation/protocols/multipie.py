"""Multi-PIE: Setting-1, Setting-2, LFHN's split by image, and FNM's two training sets."""

import re
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from enface.errors import ConfigError
from enface.evaluation.benchmark import Benchmark, Numbering, Published, Sample
from enface.evaluation.trials import SearchTrial, TemplateSet
from enface.files import replacing
from enface.media.folders import find_photos

Setting = Literal["1", "2", "lfhn"]

FRONTAL_FLASH = 7
_YAWS = {"051": 0, "140": 15, "050": 15, "130": 30, "041": 30, "080": 45, "190": 45}
_YAWS |= {"090": 60, "200": 60, "120": 75, "010": 75, "110": 90, "240": 90}
_FROM_ABOVE = ("081", "191")
_NAME = re.compile(r"(\d{3})_(0[1-4])_(\d\d)_(\d{3})_(\d\d)(?!\d)")
_LAST_TRAINING_ID, _LAST_SESSION_1_ID, _SETTING_2_TRAINING_PEOPLE = 150, 250, 200
_LFHN_TEST_SHARE = 11_100 / 101_100
_PUBLISHED = [
    *(
        Published(
            "Setting-1",
            method,
            {f"yaw {yaw}": rate for yaw, rate in zip(range(90, 0, -15), rates, strict=True)},
        )
        for method, rates in (
            ("VGG-Face", (2.1, 5.8, 38.0, 73.5, 85.8, 94.9)),
            ("FNM + VGG-Face", (41.1, 67.3, 83.6, 93.6, 97.2, 99.0)),
            ("Light CNN", (2.6, 10.5, 32.7, 71.2, 95.1, 99.8)),
            ("FNM + Light CNN", (55.8, 81.3, 93.7, 98.2, 99.5, 99.9)),
        )
    ),
    Published("LFHN", "LFHN", {"rank1": 96.86}),
]


@dataclass(frozen=True, order=True)
class Shot:
    person: int
    session: int
    recording: int
    camera: str
    light: int
    path: Path

    @property
    def name(self) -> str:
        return f"{self.person:03d}"

    @property
    def held_out(self) -> bool:
        """In the test part of LFHN's random split. Drawn from the name, so that every copy of the set agrees."""
        fields = f"{self.person} {self.session} {self.recording} {self.camera} {self.light}"
        return zlib.crc32(fields.encode()) / 2**32 < _LFHN_TEST_SHARE


def find_shots(root: Path) -> list[Shot]:
    """The neutral photos of the 15 cameras, in any layout that keeps the names. Empty if it is not Multi-PIE."""
    shots: dict[tuple[str, ...], Shot] = {}
    for photo in find_photos([root]):
        if (match := _NAME.match(photo.path.name)) and "highres" not in photo.relative.parts:
            person, session, recording, camera, light = match.groups()
            if (recording == "01" or (session, recording) == ("04", "02")) and camera in (
                *_YAWS,
                *_FROM_ABOVE,
            ):
                shot = Shot(int(person), int(session), int(recording), camera, int(light), photo.path)
                if (twin := shots.setdefault(match.groups(), shot)) is not shot:
                    raise ConfigError(
                        f"{photo.path}: the same shot as {twin.path}; name a folder with one copy of each"
                    )
    return sorted(shots.values())


def first_sittings(shots: Sequence[Shot]) -> list[Shot]:
    """Each person's earliest neutral recording: LFHN's pool of photos."""
    first: dict[int, tuple[int, int]] = {}
    return [
        shot
        for shot in shots
        if first.setdefault(shot.person, (shot.session, shot.recording)) == (shot.session, shot.recording)
    ]


def read_multipie(
    root: Path,
    setting: Setting = "1",
    gallery_light: int = FRONTAL_FLASH,
    classes: Sequence[str] | None = None,
) -> Benchmark:
    shots = _required_shots(root)
    if setting == "lfhn":
        pool = first_sittings(shots)
        enrolled = [shot for shot in pool if not shot.held_out]
        probes = [shot for shot in pool if shot.held_out]
        if classes is not None:
            enrolled = list({shot.person: shot for shot in enrolled}.values())
    else:
        level = [shot for shot in shots if shot.camera in _YAWS]
        if setting == "1":
            pool = [
                shot for shot in level if shot.session == 1 and _LAST_TRAINING_ID < shot.person <= _LAST_SESSION_1_ID
            ]
        else:
            # The first 200 of all 337 people are ids 1 to 200, so a partial copy splits at the same place.
            pool = [shot for shot in level if shot.person > _SETTING_2_TRAINING_PEOPLE]
        fronts = [shot for shot in pool if (shot.camera, shot.light) == ("051", gallery_light)]
        enrolled = list({shot.person: shot for shot in reversed(fronts)}.values())
        if lacking := {shot.name for shot in pool} - {shot.name for shot in enrolled}:
            raise ConfigError(f"{root}: person {min(lacking)} has no frontal photo under light {gallery_light:02d}")
        probes = [shot for shot in pool if _YAWS[shot.camera]]
    if not probes or not enrolled:
        raise ConfigError(f"{root}: holds none of the test photos of setting {setting}")
    samples, people = Numbering(), Numbering()
    gallery_rows, probe_rows = (
        samples.of(Sample(shot.path, shot.name) for shot in some) for some in (enrolled, probes)
    )
    trial = SearchTrial(
        "LFHN" if setting == "lfhn" else f"Setting-{setting}",
        TemplateSet(gallery_rows, people.of(shot.name for shot in enrolled)),
        np.array(list(people)),
        TemplateSet.singles(probe_rows),
        np.array([shot.name for shot in probes]),
        {
            "yaw": [str(_YAWS.get(shot.camera, "45 from above")) for shot in probes],
            "light": [f"{shot.light:02d}" for shot in probes],
        },
        classes,
    )
    return Benchmark(
        "multipie",
        list(samples),
        [trial],
        {} if setting == "lfhn" else {"gallery_light": gallery_light},
        _PUBLISHED,
    )


def split_for_fnm(root: Path, output: Path, setting: Setting = "1") -> dict[str, int]:
    """Copy the setting's training people into `normal` (frontal) and `wild` (turned). Gives the counts."""
    if setting == "lfhn":
        raise ConfigError("FNM's sets come from setting 1 or 2")
    last = _LAST_TRAINING_ID if setting == "1" else _SETTING_2_TRAINING_PEOPLE
    shots = [shot for shot in _required_shots(root) if shot.person <= last and (setting == "2" or shot.session == 1)]
    sets = {
        "normal": [shot for shot in shots if shot.camera == "051"],
        "wild": [shot for shot in shots if _YAWS.get(shot.camera)],
    }
    if output.resolve().is_relative_to(root.resolve()):
        raise ConfigError(f"{output}: lies inside the data set; choose a folder outside it")
    if not all(sets.values()):
        raise ConfigError(f"{root}: lacks frontal or turned photos of the training people, ids 001 to {last}")
    for name, members in sets.items():
        for shot in members:
            with replacing(output / name / shot.path.name, durable=False) as scratch:
                shutil.copyfile(shot.path, scratch)
    return {name: len(members) for name, members in sets.items()}


def _required_shots(root: Path) -> list[Shot]:
    if not (shots := find_shots(root)):
        raise ConfigError(f"{root}: no photos named like 007_01_01_051_07.png")
    return shots
