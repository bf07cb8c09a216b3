"""Rebuild the bundled pack: python recipes/rebuild.py TRAIN_DATA MODELS OUT [--scale FACTOR]

docs/training.md describes the folders. The same command resumes, and the result is OUT/pack.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from calibration import calibrate
from normal_set import gather_normal_set

from enface.models.pack import Pack, write_pack

LICENCE = "CC BY-NC-SA 4.0; research and other non-commercial use"
CALIBRATION_PEOPLE = ["lfw/[U-Z]*", "cfp/22[1-9]", "cfp/2[345]?"]
HELD_OUT_SCENES = ["scenes/sun_??[05].jpg"]


def enface(*arguments):
    subprocess.run([sys.executable, "-m", "enface", *map(str, arguments)], check=True)


def main(data, models, out, scale):
    test_people = (data / "lfw/leave-out.txt").read_text().split()
    leave_out = test_people + CALIBRATION_PEOPLE + HELD_OUT_SCENES
    synthetic, labelled = ("sfhq", "omi", "faker"), ("lfw", "cfp", "london")

    def each(option, names):
        return [f"{option}={data / name}" for name in names]

    def train(kind, name, minutes, pack, *arguments):
        settings = f"--set=leave_out={json.dumps(leave_out)}", f'--set=licence="{LICENCE}"'
        enface("train", kind, "-o", out / name, "--minutes", minutes * scale, "--pack", pack, *settings, *arguments)
        return out / name

    teacher, normal = out / "teacher", out / "normal"
    enface("pack", "import", models / "yunet_n_dynamic.onnx", models / "edgeface_xs_q.pt", "-o", teacher)
    if not normal.exists():
        gather_normal_set(data, teacher, leave_out, normal)
    faces = each("--photos", synthetic) + each("--people", labelled)
    encoder = train("encoder", "encoder", 66, teacher, *faces, "--set=blockwise_share=0.5")
    converting = f"--set=convert_from={json.dumps(str(encoder))}", "--set=batch=48"
    rates = "--set=blockwise_learning_rate=0.015", "--set=learning_rate=0.0025"
    swift = train("encoder", "swift", 68, teacher, *faces, *converting, *rates, "--set=blockwise_share=0.33")
    mosaics = *each("--faces", synthetic + labelled), "--scenes", data / "scenes"
    # Even in a trial, the later stages need a detector that finds faces. Six minutes are enough for that.
    detector = train("detector", "detector", max(20, 6 / scale), encoder, *mosaics, "--set=layerwise_share=0.15")
    scout = train("detector", "scout", 54, teacher, "--scout", *mosaics)
    sets = "--normal", normal, *each("--wild", synthetic + labelled)
    decoder = train("fnm", "decoder", 22, detector, *sets, "--set=first_stage.share=0.5", "--set=speckle_weight=0")
    people = [path for pattern in CALIBRATION_PEOPLE for path in sorted(data.glob(pattern))]
    parts = Pack.open(decoder).parts() | Pack.open(swift).parts("encoder") | Pack.open(scout).parts("scout")
    joined = write_pack(out / "joined", parts)
    print(calibrate(joined.folder, [path for path in people if path.name not in test_people], out / "pack").folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "models", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every stage's minutes")
    main(**vars(parser.parse_args()))
