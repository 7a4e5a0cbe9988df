import os
import stat

import pytest

from thalweg_infra.files import open_atomic, write_private_file


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "output"
    path.write_bytes(b"old")
    return path


def test_open_atomic_replaces_file_only_on_exit(path):
    with open_atomic(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert list(path.parent.iterdir()) == [path]


def test_open_atomic_interrupted_keeps_old_file_and_removes_temporary_file(path):
    with pytest.raises(KeyboardInterrupt), open_atomic(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_open_atomic_keeps_mode_of_replaced_file(path):
    path.chmod(0o400)
    with open_atomic(path):
        pass
    assert get_mode(path) == 0o400


def test_open_atomic_private_restricts_temporary_and_final_file(path):
    path.chmod(0o644)
    with open_atomic(path, private=True) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert get_mode(path) == 0o600


def test_open_atomic_overlapping_writers_do_not_mix_content(path):
    with open_atomic(path) as outer_file:
        outer_file.write(b"outer")
        with open_atomic(path) as inner_file:
            inner_file.write(b"inner and longer")
    assert path.read_bytes() == b"outer"


def test_open_atomic_symlink_replaces_target(path):
    link = path.with_name("link")
    link.symlink_to(path)
    with open_atomic(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert path.read_bytes() == b"new"


def test_open_atomic_pipe_is_written_directly(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with open_atomic(pipe) as file:
            file.write(b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_write_private_file_replaces_symlink_and_not_its_target(path):
    link = path.with_name("link")
    link.symlink_to(path)
    write_private_file(link, "sécret")
    assert (link.read_text("utf-8"), get_mode(link)) == ("sécret", 0o600)
    assert path.read_bytes() == b"old"
