"""After a power cut at any write of a flash, or a full disk, a complete model still starts."""

import ast
import re

import pytest

pytest.importorskip("termios")

from disk import Disk
from knnlet.board.install import resources
from knnlet.board.install.staging import QUARANTINE_PREFIX
from knnlet.board.transport.filesystem import compute_fingerprint
from knnlet.errors import BoardError
from knnlet.model import load
from sized_models import build_model_near_size

IRIS_SAMPLE = b"5.1,3.5,1.4,0.2\n"
MODEL_BY_REPLY = {b"setosa": "old", b"error: expected 13 values, got 4": "new"}
USER_FILES = {"notes.txt": b"mine" * 300, "lib/driver.py": b"PIN = 4"}


def identify_served_model(disk):
    output = disk.power_up(IRIS_SAMPLE)
    return MODEL_BY_REPLY.get(output.splitlines()[0], output)


def install_old_model(disk, model_file):
    disk.flash_model(model_file("iris"))
    with disk.open_filesystem() as filesystem:
        filesystem.write_files({**USER_FILES, "lib/knnlet_device/from_an_older_version.mpy": b"M"})


@pytest.mark.parametrize("name", ["model.knn", "another name.knn"])
@pytest.mark.parametrize("vfs_class", ["VfsLfs2", "VfsFat"])
def test_power_cut_at_any_write(vfs_class, name, micropython, model_file, tmp_path, is_long_run):
    disk = Disk(micropython, tmp_path, vfs_class)
    install_old_model(disk, model_file)
    initial_image, new_model = disk.image.read_bytes(), load(model_file("wine"))
    disk.flash_model(new_model, name)
    images = disk.get_cut_images(initial_image)

    # The renames come last, so the short run takes every late cut and a sample of the others.
    all_cuts = range(len(images))
    cuts = all_cuts if is_long_run else sorted({*all_cuts[::4], *all_cuts[-80:]})
    served = {}
    for cut in cuts:
        disk.image.write_bytes(images[cut])
        served[cut] = identify_served_model(disk)
    assert re.fullmatch("(old)+(new)+", "".join(map(str, served.values()))), served
    assert len(served) >= 100

    first_new = next(cut for cut in served if served[cut] == "new")
    rename_cuts = (*all_cuts[first_new:][:3], len(images) - 10)
    for cut in cuts if is_long_run else (len(images) // 2, *rename_cuts):
        disk.image.write_bytes(images[cut])
        disk.flash_model(new_model, name)
        entries = ast.literal_eval(disk.list_directory("/").decode())
        remaining = {entry for entry in entries if not entry.startswith(QUARANTINE_PREFIX)}
        assert remaining == {"lib", "main.py", "notes.txt", "model.knn", name}, cut
        expected = {**USER_FILES, name: new_model.to_bytes()}
        with disk.open_filesystem() as filesystem:
            fingerprints = filesystem.get_fingerprints(*expected)
        assert fingerprints == list(map(compute_fingerprint, expected.values())), cut
        assert identify_served_model(disk) == "new", cut


def test_power_cut_while_fat_extends_staging_directory(micropython, model_file, tmp_path):
    disk = Disk(micropython, tmp_path, "VfsFat")
    initial_image = disk.image.read_bytes()
    with disk.open_filesystem() as filesystem:  # names of three entries, to cross sectors
        names = (f".knnlet-stage/knnlet_device/staged_module_{index}.mpy" for index in range(16))
        filesystem.write_files(dict.fromkeys(names, b"M"))
    for image in disk.get_cut_images(initial_image):
        disk.image.write_bytes(image)
        if b"UnicodeError" in disk.list_directory(".knnlet-stage/knnlet_device"):
            break
    else:
        pytest.fail("no cut left corrupt entries")
    disk.flash_model(model_file("iris"))
    assert identify_served_model(disk) == "old"


@pytest.mark.parametrize("vfs_class", ["VfsLfs2", "VfsFat"])
def test_power_cut_never_loses_replaced_main(
    vfs_class, micropython, model_file, tmp_path, is_long_run
):
    disk = Disk(micropython, tmp_path, vfs_class)
    model, program = load(model_file("iris")), b"print('mine')\n" * 100
    with disk.open_filesystem() as filesystem:
        filesystem.write_files({"main.py": program})
    disk.flash_model(model)
    initial_image = disk.image.read_bytes()
    disk.flash_model(model, replace_main=True)
    for cut, image in enumerate(disk.get_cut_images(initial_image)):
        disk.image.write_bytes(image)
        assert program in (disk.read_file("main.py"), disk.read_file("main.py.bak")), cut
        if is_long_run or cut % 10 == 9:
            disk.flash_model(model, replace_main=True)
            assert disk.read_file("main.py.bak") == program, cut
            assert identify_served_model(disk) == "old", cut


@pytest.mark.parametrize("vfs_class", ["VfsLfs2", "VfsFat"])
def test_full_disk_keeps_old_model(vfs_class, micropython, model_file, tmp_path, monkeypatch):
    disk = Disk(micropython, tmp_path, vfs_class)
    install_old_model(disk, model_file)
    with disk.open_filesystem() as filesystem:
        filesystem.write_files({"log.csv": bytes(filesystem.get_free_space()[1] - 240_000)})
    initial_image = disk.image.read_bytes()
    with pytest.raises(BoardError, match=r"flash \([\d,]+ are free\)") as error:
        disk.flash_model(model_file("digits"))
    assert disk.image.read_bytes() == initial_image

    with monkeypatch.context() as patch:  # as if the disk had filled up after the check
        patch.setattr(resources.ResourceCheck, "is_sufficient", True)
        with pytest.raises(BoardError, match="filled up"):
            disk.flash_model(model_file("digits"))
    assert b".knnlet-stage" not in disk.list_directory("/")
    assert identify_served_model(disk) == "old"

    budget = int(re.search(r"--budget (\d+)", str(error.value))[1])
    assert "model.knn" in disk.flash_model(build_model_near_size(budget)).written
