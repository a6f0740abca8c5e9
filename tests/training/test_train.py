"""Training as users call it."""

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

import srflow
from srflow.cli import main
from srflow.formats import write_image
from srflow.methods import srm
from srflow.testing import sample_image
from srflow.training import images

QUICK = {"regressors": 8, "patches": 1_000_000}
PICTURES = [sample_image(seed) for seed in range(3)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, picture in enumerate(PICTURES):
        write_image(f"sharp/{number}.png", picture)
    return tmp_path


def command(*arguments):
    quick = [f"--set={name}={value}" for name, value in QUICK.items()]
    return CliRunner().invoke(main, ["train", "sharp", "-o", "my.srm", *quick, *arguments])


def test_a_seed_gives_one_model_on_any_number_of_threads():
    first, second, other = (
        srm.encode(srflow.train(PICTURES, "cascade", settings=QUICK | {"layers": 2}, **options))
        for options in ({"threads": 1}, {"threads": 3}, {"seed": 1})
    )
    assert first == second
    assert first[:9000] != other[:9000]


def test_the_command_scores_the_model_and_admits_a_loss(folder):
    (folder / "sharp" / "broken.png").write_bytes(b"\x89PNG")
    result = command("-s", "3")
    assert result.exit_code == 0, result.output
    assert "broken.png" in result.stderr
    scores = srflow.load_model("my.srm").training["held_out"]
    assert scores["shipped"] > scores["new"] > scores["bicubic"]
    assert all(f"{score:.2f} dB" in result.stdout for score in scores.values())
    assert "WORSE than the shipped one" in result.stdout
    assert "--overwrite" in command().output


def test_real_pairs_teach_what_no_simulation_would(folder):
    for number, picture in enumerate(PICTURES):
        write_image(f"small/{number}.tif", picture[::2, ::2])  # Half a pixel off centre.
    result = command("--small", "small", "--set", "patches=4e6")
    scores = srflow.load_model("my.srm").training["held_out"]
    assert scores["new"] > scores["shipped"] + 1
    assert "better than" in result.stdout


def test_dim_deep_images_train_like_bright_ones():
    bright, dim = (
        srflow.train(pictures, settings=QUICK).training["held_out"]
        for pictures in (PICTURES, [picture + np.uint16(1000) for picture in PICTURES])
    )
    assert dim["new"] - dim["bicubic"] == pytest.approx(bright["new"] - bright["bicubic"], abs=0.4)


def test_a_huge_file_is_sampled_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_PIECE", 192)
    monkeypatch.setattr(images, "MOST_PIXELS", 4 * 192**2)
    huge = np.tile(np.float32(PICTURES[0]), (4, 4))
    huge[:9, :9] = np.nan
    tifffile.imwrite(path := tmp_path / "huge.tif", huge, tile=(64, 64))
    examples = images.load_examples([(path, None)], 2, stretch=True, progress=lambda *_: None)
    assert [example.high.shape for example in examples] == [(192, 192)] * 4
    assert all((example.high.min(), example.high.max()) == (0, 1) for example in examples)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "trees=3"], "it has regressors, features, patches"),
        (["--set", "features=1.5"], "whole number"),
        (["--set", "features=17"], "16, 24"),
        (["--set", "features"], "KEY=VALUE"),
        (["--preset", "paper"], "no preset"),
        (["--source", "jpeg=0"], "from 1 to 100"),
        (["-o", "sharp/0.png", "--overwrite"], ".srm"),
    ],
)
def test_wrong_usage_exits_with_2(folder, arguments, message):
    result = command(*arguments)
    assert (result.exit_code, message in result.output) == (2, True), result.output


@pytest.mark.parametrize(
    ("sharp", "options", "message"),
    [
        ([PICTURES[0][:40, :40]], {}, "too little data"),
        ([np.zeros((300, 300))], {}, "blank"),
        (PICTURES, {"small": PICTURES}, "not 2 times"),
        (PICTURES, {"small": [PICTURES[0][::2, ::2]]}, "no small image"),
    ],
)
def test_unusable_data_gets_a_clear_message(sharp, options, message):
    with pytest.raises(srflow.TrainingError, match=message):
        srflow.train(sharp, **options)
