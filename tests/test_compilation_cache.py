import os

import pytest

from jcoexp.cli import cache


@pytest.fixture
def chosen(tmp_path, monkeypatch):
    """Set the cache up, and say which folder JAX would use."""
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / name)

    def choose():
        monkeypatch.setattr(os, "environ", {})
        cache.use_compilation_cache()
        return os.environ.get("JAX_COMPILATION_CACHE_DIR")

    return choose


def test_only_a_private_folder_is_used(chosen, tmp_path):
    assert chosen().startswith(str(tmp_path))
    (folder,) = (tmp_path / "jcoexp").iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o770)
    assert chosen() is None


def test_the_oldest_programs_make_room(chosen, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 25)
    chosen()
    (folder,) = (tmp_path / "jcoexp").iterdir()
    (folder / "autotuning").mkdir()
    for age, name in enumerate(["a", "autotuning/b", "autotuning/c", "d"]):
        (folder / name).write_bytes(b"0" * 10)
        os.utime(folder / name, (0, 100 - age))
    chosen()
    assert sorted(entry.name for entry in folder.rglob("*")) == ["a", "autotuning", "b"]
