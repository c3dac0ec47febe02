import numba

from pillars.cpu.kernel import kernel


def doubled(value):
    return 2 * value


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file/cache"))
    assert kernel(doubled)(21) == 42
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    assert kernel(doubled)(21) == 42
    assert list(tmp_path.glob("cache/*/*.nbi"))
