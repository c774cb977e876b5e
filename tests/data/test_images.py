import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from hyperstrip.data import limits
from hyperstrip.data.sources import load_data
from hyperstrip.data.summary import fingerprint
from hyperstrip.errors import InputError


def test_clutter_is_ignored_and_other_files_are_reported(photos):
    root = photos("cat", "dog")
    clean = fingerprint(load_data(root))
    photos(".ipynb_checkpoints", "cat/.ipynb_checkpoints", "__MACOSX/cat")
    for name in (".DS_Store", "cat/._0.png", "dog/Thumbs.db", "dog/phone.heic"):
        (root / name).write_bytes(b"junk")
    (root / "cat" / "0.png").rename(root / "cat" / "0.PNG")
    (root / "cat" / "loop").symlink_to(root)
    data = load_data(root)
    assert fingerprint(data) == clean
    assert data.notes == ("Left out 1 file of no known image type: 'dog/phone.heic'",)


@pytest.mark.parametrize(
    ("image", "ending", "seen"),
    [
        (Image.new("L", (16, 16), 90), "JPG", (90, 90, 90)),
        (Image.new("CMYK", (16, 16), (0, 255, 255, 0)), "jpeg", (255, 0, 0)),
        (Image.new("RGBA", (16, 16), (0, 0, 255, 0)), "png", (255, 255, 255)),
        (Image.new("LA", (16, 16), (0, 128)), "png", (127, 127, 127)),
        (Image.new("RGB", (16, 16), (0, 255, 0)).quantize(), "gif", (0, 255, 0)),
        (Image.fromarray(np.full((16, 16), 100 * 257, np.uint16)), "png", (100, 100, 100)),
        (Image.fromarray(np.full((16, 16), 0.2, np.float32)), "tif", (51, 51, 51)),
    ],
)
def test_images_are_read_as_they_look(photos, image, ending, seen):
    root = photos("cat", "dog")
    image.save(root / "dog" / f"last.{ending}")
    np.testing.assert_allclose(load_data(root).x[-1, 8, 8], seen, atol=2)


def test_exif_rotation_and_the_centre_square(photos):
    root = photos("cat", "dog")
    upright = np.random.default_rng(1).integers(256, size=(16, 32, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(root / "dog" / "last.png", exif=exif)
    np.testing.assert_array_equal(load_data(root).x[-1], upright[:, 8:24])


def test_size_and_channels_follow_the_images(photos):
    assert load_data(photos("a", "b", shape=(28, 28), root="grey")).x.shape == (8, 28, 28, 1)
    large = photos("a", "b", shape=(90, 120, 3))
    assert load_data(large).x.shape == (8, 64, 64, 3)
    assert load_data(large, image_size=20).x.shape == (8, 20, 20, 3)


def test_labels_are_matched_by_name_when_val_lacks_a_class(photos):
    data = load_data(photos("Train/ant", "Train/bee", "Train/cow", "val/Cow").parent)
    assert data.classes == ("ant", "bee", "cow")
    assert data.y[data.test].tolist() == [2] * 4


def test_test_comes_before_val_unless_it_has_no_labels(photos):
    root = photos("train/a", "train/b", "val/a", "test")
    assert load_data(root).y[load_data(root).test].tolist() == [0] * 4
    data = load_data(photos("test/b"))
    assert (len(data.y), data.y[data.test].tolist()) == (16, [1] * 4)


def test_a_class_may_be_called_train(photos):
    assert load_data(photos("bus", "freight train", "train")).outputs == 3


def test_a_separate_test_folder_leaks_no_copy(photos):
    train, test = photos("a", "b"), photos("b", root="held out")
    shutil.copy(train / "b" / "0.png", test / "b" / "copy.png")
    data = load_data(train, test=test)
    assert (len(data.y), len(data.test)) == (12, 5)
    assert data.notes == ("Left out 1 training image with a copy in the test set",)


@pytest.mark.parametrize("kept", [0, 300])
def test_a_damaged_image_is_named(photos, kept):
    file = photos("cat", "dog") / "dog" / "2.png"
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"dog/2\.png': damaged"):
        load_data(file.parents[1])


@pytest.mark.parametrize(
    ("folders", "options", "message"),
    [
        (["cat"], {}, "only one class"),
        (["."], {}, "no class"),
        ([".hidden"], {}, "holds no images"),
        (["train/a", "train/b", "val/c"], {}, "'c' has test images but no training"),
        (["training_set/a", "training_set/b", "test_set/a"], {}, "in place of classes"),
        (["segTrain/a", "segTest/a", "segPred"], {}, "in place of classes"),
        (["train", "test"], {}, "in place of classes"),
        (["a", "b"], {"target": "y"}, "target= does not apply"),
        (["a", "b"], {"task": "regression"}, "task= does not apply"),
        (["a", "b"], {"image_size": 0}, "too small"),
        (["a", "b"], {"image_size": 10**5}, f"the limit is {limits.ARRAY_BYTES:,}"),
    ],
)
def test_bad_folders(photos, folders, options, message):
    with pytest.raises(InputError, match=message):
        load_data(photos(*folders), **options)


def test_images_need_no_library_for_tables_or_downloads(photos):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(sys.argv[2:]))\n"
        "from hyperstrip.data.sources import load_data; print(len(load_data(sys.argv[1]).y))"
    )
    absent = ["pooch", "clevercsv", "chardet", "pyarrow", "pandas", "sklearn", "torch"]
    command = [sys.executable, "-c", script, photos("a", "b"), *absent]
    assert subprocess.check_output(command, text=True) == "8\n"


def test_a_zip_of_images_is_the_same_data(photos, tmp_path):
    root = photos("cat", "dog")
    zipped = load_data(shutil.make_archive(tmp_path / "pets", "zip", tmp_path, "photos"))
    np.testing.assert_array_equal(zipped.x, load_data(root).x)


def test_every_damaged_image_is_named_at_once(photos):
    root = photos("cat", "dog")
    for name in ("cat/1.png", "dog/3.png"):
        (root / name).write_bytes(b"cut")
    with pytest.raises(InputError, match=r"cat/1\.png.*dog/3\.png"):
        load_data(root)
