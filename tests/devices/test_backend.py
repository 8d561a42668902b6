import jax
import numpy as np
import pytest

import jcoexp as jx


@pytest.mark.parametrize(("device", "extra"), [("gpu", "cuda"), ("tpu", "tpu")])
def test_an_absent_device_names_its_extra(tissue, device, extra):
    if jax.default_backend() == device:
        pytest.skip("this machine has one")
    with pytest.raises(jx.InputError, match=rf"\[{extra}\]"):
        jx.tl.cssn(tissue, device=device)


def test_float64_is_used_and_does_not_leak(tissue):
    found = {}
    for precision in ("float32", "float64"):
        jx.tl.cssn(tissue, method="paper", precision=precision)
        found[precision] = jx.get.networks(tissue).correlation()
        assert found[precision].dtype == precision
    assert 0 < np.abs(found["float32"] - found["float64"]).max() < 1e-5
    assert jax.numpy.ones(1).dtype == np.float32
