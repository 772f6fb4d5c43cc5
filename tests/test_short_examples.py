"""The short examples, on a scene whose sizes are known."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from doorway import doorway
from PIL import Image


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        doorway().save(tmp_path / "run")
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "run"), *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))
        return capsys.readouterr().out

    return run


def test_measure_and_look(example, tmp_path):
    assert "1.200 m above" in example("measure_and_look.py", tmp_path / "panorama.png")
    panorama = np.asarray(Image.open(tmp_path / "panorama.png"))
    assert (panorama[256, 512].argmax(), panorama[-1, 512].argmax()) == (2, 1), "the wall ahead, the floor below"


def test_compare_lidars(example):
    cells = {line.split()[0]: int(line.split()[-2]) for line in example("compare_lidars.py").splitlines()}
    assert cells["hesai-qt64"] > cells["ouster-os1-64"] > cells["velodyne-vlp16"] > 0
