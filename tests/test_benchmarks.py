import pkgutil
from importlib import import_module

import pytest

import benchmarks

NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"command"}))
def test_each_benchmark_finds_what_it_imports(name):
    try:
        assert import_module(f"benchmarks.{name}").__doc__
    except ModuleNotFoundError as error:
        assert not error.name.startswith(("pillars", "benchmarks"))
        pytest.skip(f"needs {error.name}")
