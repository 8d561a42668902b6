"""Both methods on large inputs, and on awkward shapes. The counts are sparse, and in a file."""

from benchmarks.measure import Case, Input, simulated

METHODS = ("paper", "adaptive")
CLUMP = "adata.obsm['spatial'][::2] *= 1e-3"
ARI = (
    "ari = jx.metrics.ari(adata.var['true_module'], adata.var['module']); "
    "each = adata.uns['sclm']['log_likelihood'] / adata.n_obs / adata.n_vars; "
    "result = f'ARI {ari:.3f}, log-likelihood {each:.4f} a count'"
)


def tissue(n_cells: int, n_genes: int, n_types: int, *then: str) -> Input:
    shape = f"{n_cells=}, {n_genes=}, {n_types=}"
    call = f"modular_tissue({shape}, mean_count=0.6, truth=False, seed=11)"
    return simulated(f"tissue_{n_cells}_{n_genes}_{n_types}_{len(then)}", call, *then)


def cohort(n_cells: int, n_genes: int, n_datasets: int, n_modules: int) -> Input:
    shape = f"n_cells={n_cells // n_datasets}, {n_genes=}, {n_datasets=}, {n_modules=}"
    call = f"planted_modules({shape}, means=(0.02, 2), strength=0.6, seed=11)"
    return simulated(f"cohort_{n_cells}_{n_genes}_{n_datasets}", call)


def degrees(shape: tuple[int, ...], label: str = "", options: str = "", *then: str) -> list[Case]:
    name = "CSSN, {:,} cells × {:,} genes × {} types".format(*shape) + label
    code = "jx.tl.cssn(adata, method={!r}, {}); jx.get.networks(adata).degree()"
    source, repeat = tissue(*shape, *then), shape[0] * shape[1] < 10**7
    return [Case(f"{name}: {m}", code.format(m, options), source, repeat=repeat) for m in METHODS]


def modules(shape: tuple[int, ...]) -> list[Case]:
    """The paper's method is told the planted modules and one more, for the genes in none."""
    name = "scLM, {:,} cells × {:,} genes in {} datasets".format(*shape)
    options = {"paper": f"n_modules={shape[3] + 1}", "adaptive": ""}
    source, repeat = cohort(*shape), shape[0] * shape[1] < 10**7
    return [
        Case(f"{name}: {m}", f"jx.tl.sclm(adata, method={m!r}, {o}); {ARI}", source, repeat=repeat)
        for m, o in options.items()
    ]


def cases() -> list[Case]:
    return [
        *degrees((20_000, 500, 20)),
        *degrees((30_000, 300, 20)),
        *degrees((100_000, 300, 20)),
        *degrees((1_000_000, 300, 20)),
        *degrees((20_000, 5_000, 20)),
        *modules((10_000, 2_000, 10, 14)),
        *modules((30_000, 2_000, 10, 14)),
        *modules((100_000, 2_000, 10, 14)),
    ]


def residence() -> list[Case]:
    """On one core: the share of a warm call that is outside compiled code, and the bytes moved."""
    setup = "import os; os.sched_setaffinity(0, [0]); from benchmarks.residence import measure; adata = jx.read(path)"
    spatial, counts = tissue(100_000, 300, 20), cohort(30_000, 2_000, 10, 14)
    work = {
        "CSSN with degrees, 100,000 × 300": (
            "jx.tl.cssn(adata), jx.get.networks(adata).degree()",
            spatial,
        ),
        "`variable_edges`, 100,000 × 300": ("jx.tl.variable_edges(adata)", spatial),
        "scLM, 30,000 × 2,000": ("jx.tl.sclm(adata)", counts),
    }
    return [
        Case(name, f"result = measure(lambda: ({code}))", source, setup, repeat=False)
        for name, (code, source) in work.items()
    ]


def shapes() -> list[Case]:
    return [
        *degrees((20_000, 30, 10)),
        *degrees((2_000, 3_000, 10)),
        *degrees((20_000, 200, 100)),
        *degrees((20_000, 200, 10)),
        *degrees((20_000, 200, 10), ", half in one clump", "", CLUMP),
        *degrees((20_000, 200, 10), ", m_info 5,000", "m_info=5000"),
        *modules((5_000, 30, 2, 2)),
        *modules((1_000, 3_000, 2, 6)),
        *modules((5_000, 500, 50, 6)),
    ]
