"""The threads of NumPy's linear algebra, beside those that run blocks."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_thread_pools = cache(ThreadpoolController)


def small_blas(n_genes: int) -> AbstractContextManager[Any]:
    """Keep BLAS to one thread on small matrices, where its idle threads only spin against ours."""
    return _thread_pools().limit(limits=1 if n_genes <= 1000 else None, user_api="blas")
