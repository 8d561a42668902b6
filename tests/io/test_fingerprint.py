import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path

import anndata as ad
import jax
import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.io.checkpoints import CheckpointFolder
from jcoexp.io.fingerprint import fingerprint
from jcoexp.options import Part


@dataclass
class Scaled:
    factor: object

    def __call__(self, x):
        return self.factor * x


def closure(k):
    return lambda x: k * x


def with_global(k):
    scope = {"K": k}
    exec("def helper(): return K\ndef f(x): return [helper() for _ in x]", scope)
    return scope["f"]


def with_class(k):
    class Local:
        factor = k

        def __call__(self, x):
            return self.factor * x

    return Local()


def long(k):
    """Its repr hides ``k``."""
    return np.where(np.arange(5000) == 2500, k, 0)


FACTORIES = {
    "closure": closure,
    "nested": lambda k: closure(closure(k)),
    "default": lambda k: lambda x, k=k: k * x,
    "keyword": lambda k: lambda x, *, k=k: k * x,
    "partial": lambda k: partial(np.multiply, k),
    "object": Scaled,
    "method": lambda k: Scaled(k).__call__,
    "class": with_class,
    "global": with_global,
    "names": lambda k: eval(f"lambda x: x.{['min', 'max'][k - 1]}()", {}),
    "wraps": lambda k: wraps(jx.tl.cts)(closure(k)),
    "jit": lambda k: jax.jit(closure(k)),
    "vmap": lambda k: jax.vmap(closure(k)),
    "array": lambda k: closure(long(k)),
    "jax": lambda k: closure(jax.numpy.asarray(long(k))),
    "frame": lambda k: closure(pd.DataFrame({"a": long(k), "b": "text"})),
    "anndata": lambda k: closure(ad.AnnData(long(k)[:, None])),
    "generator": lambda k: closure(np.random.default_rng(k)),
    "set": lambda k: closure({"a", "b", "c", str(k)}),
}


@pytest.mark.parametrize("make", FACTORIES.values(), ids=FACTORIES)
def test_functions_of_one_factory_differ_exactly_if_their_values_do(make):
    first, again, second = (fingerprint(make(k)).digest for k in (1, 1, 2))
    assert None is not first == again != second is not None


def test_a_hash_is_the_same_in_another_process(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from jcoexp.io.fingerprint import fingerprint\n"
        "class A:\n    def f(self, x): return x in {'a', 'b', 'c'} and self.f(NAMES)\n"
        "NAMES = {'d', 'e', 'f'}\nprint(fingerprint(A().f).digest)"
    )
    printed = {
        subprocess.check_output([sys.executable, script], env=os.environ | {"PYTHONHASHSEED": k})
        for k in "12"
    }
    assert [len(each.strip()) for each in printed] == [64]


@pytest.mark.parametrize("name", [str, Path])
def test_a_file_that_a_function_names_is_hashed(tmp_path, name):
    digests = set()
    for text in ("1", "22"):
        (tmp_path / "weights.csv").write_text(text)
        digests.add(fingerprint(closure(name(tmp_path / "weights.csv"))).digest)
        digests.add(fingerprint(lambda: (tmp_path / "weights.csv").read_text()).digest)
    assert len(digests) == 4


def test_a_checkpoint_belongs_to_one_part(tmp_path, caplog):
    def folder(k):
        return CheckpointFolder(tmp_path, Part.resolve(Scaled(k), {}, "prior"))

    folder(1).save("fit", {"z": np.arange(3), "number": 2})
    assert folder(1).load("fit")["number"] == 2
    assert folder(2).load("fit") is None
    folder(threading.Lock()).save("fit", {"z": np.arange(3)})
    assert folder(threading.Lock()).load("fit") is None
    assert "cannot be hashed" in caplog.text


def test_a_damaged_checkpoint_is_never_loaded(tmp_path):
    folder = CheckpointFolder(tmp_path)
    folder.save("fit", {"z": np.arange(3)})
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    for k in range(0, len(whole), 3):
        file.write_bytes(whole[:k])
        assert folder.load("fit") is None
        file.write_bytes(whole[:k] + bytes([whole[k] ^ 0x09]) + whole[k + 1 :])
        loaded = folder.load("fit")
        assert loaded is None or loaded["z"].tolist() == [0, 1, 2]
    np.savez(file, other=1)
    assert folder.load("fit") is None
