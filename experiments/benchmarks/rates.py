"""What this machine's arithmetic can do, and how much of that each core reaches."""

from benchmarks.measure import Case
from benchmarks.scale import cohort, tissue

COMPILED = "import jax, jax.numpy as jnp; f = jax.jit(lambda a: {}); a = jnp.ones({}); "
PRODUCT = COMPILED.format("a @ a", (2000, 2000))
SOFTPLUS = COMPILED.format("jnp.log1p(jnp.exp(a))", (2000, 2000))
RUN = "f(a).block_until_ready()"
FITTED = "adata = jx.read(path); jx.tl.cssn(adata, method='paper')"
ROUNDS = (
    "jx.sclm.fit(counts, 15, jx.options.FitOptions(method='paper', max_rounds={}, tolerance=1e-12))"
)
COUNTS = "adata = jx.read(path); counts = jx.sclm.Counts(adata.X, adata.obs['batch'].cat.codes)"


def cases() -> list[Case]:
    """Two fits that differ only in their number of rounds give the time of a round."""
    counts = cohort(2_000, 2_000, 10, 14)
    return [
        Case("A matrix product of 16 GFLOP", RUN, setup=PRODUCT),
        Case("4 million of log(1 + exp(x))", RUN, setup=SOFTPLUS),
        Case(
            "CSSN's degrees, whose products are 179 GFLOP",
            "jx.get.networks(adata).degree()",
            tissue(100_000, 300, 20),
            FITTED,
        ),
        *(
            Case(f"scLM on 4 million counts, {n} rounds", ROUNDS.format(n), counts, COUNTS)
            for n in (1, 9)
        ),
    ]
