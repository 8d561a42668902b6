"""Both methods on real data, beside their baselines and peers."""

from benchmarks.measure import Case, Input

HYPOTHALAMUS = "$DATA/cssn/merfish_hypothalamus.h5ad"
COHORT = "$DATA/sclm/cohort1.h5ad"
HALF_OF_KANG = Input(
    "half_of_kang.h5ad",
    "adata = jx.read('$DATA/modules/kang_pbmc.h5ad'); "
    "jx.write(adata[adata.obs['half'] == 0].copy(), path)",
)
EDGES = "result = f'{found.sum().sum() / 2 / len(found):.2f} edges a cell'"
MODULES = "result = f\"{adata.var['module'].nunique()} modules\""
ONE_TRIAL = "jcoexp run $CONFIGS/quick_sweep.toml --set seeds=0 --set data.file=$INPUT"
SWEEP = "jx.run('$CONFIGS/quick_sweep.toml', 'out')"
MAIN = "from jcoexp.cli import main"
COMPARE = "jx.pl.comparison(jx.compare(run, 'method.m_info=70'), metric='auc')"
GRID = {"threshold": [k / 40 for k in range(1, 11)], "m_info": list(range(10, 110, 10))}


def cases() -> list[Case]:
    loop = f"from benchmarks.numpy_loop import degrees; found = degrees(adata); {EDGES}"
    found = [Case("Hypothalamus, all degrees: NumPy loop", loop, HYPOTHALAMUS)]
    for method in ("paper", "adaptive"):
        fit = f"jx.tl.cssn(adata, method={method!r}); found = jx.get.networks(adata).degree()"
        line = f"jcoexp cssn $INPUT -o out.h5ad --method {method}"
        found += [
            Case(f"Hypothalamus, all degrees: {method}", f"{fit}; {EDGES}", HYPOTHALAMUS),
            Case(f"Hypothalamus: `jcoexp cssn --method {method}`", line, HYPOTHALAMUS),
        ]

    fit = f"jx.tl.sclm(adata, method='paper', n_modules=3); {MODULES}"
    found += [
        Case("Cohort 1, 3 modules: paper", fit, COHORT),
        Case("Half of Kang: adaptive", f"jx.tl.sclm(adata); {MODULES}", HALF_OF_KANG),
        Case("Half of Kang: `jcoexp sclm`", "jcoexp sclm $INPUT -o out.h5ad", HALF_OF_KANG),
    ]
    for peer in ("hotspot", "cnmf", "wgcna"):
        fit = f"result = f'{{len(set(peers.{peer}(adata)) - {{-1}})}} modules'"
        setup = "import peers; adata = jx.read(path)"
        found.append(Case(f"Half of Kang: {peer}", fit, HALF_OF_KANG, setup, repeat=False))

    replicate = "$DATA/cssn/simulation/replicate01.h5ad"
    grid = " ".join(f"--set 'sweep.method.{key}={values}'" for key, values in GRID.items())
    return [
        *found,
        Case("`jcoexp --help`", "jcoexp --help"),
        Case("`jcoexp demo`", "jcoexp demo"),
        Case("`jcoexp run configs/quick_sweep.toml`", "jcoexp run $CONFIGS/quick_sweep.toml"),
        Case("Replicate 1: one trial", f"{ONE_TRIAL} --set sweep={{}}", replicate, repeat=False),
        Case("Replicate 1: 100 trials", f"{ONE_TRIAL} {grid}", replicate, repeat=False),
        Case(
            "Replicate 1: 100 trials, 2 jobs",
            f"{ONE_TRIAL} {grid} --jobs 2",
            replicate,
            repeat=False,
        ),
        Case("A comparison and its plot", COMPARE, setup=f"run = {SWEEP}"),
        Case("`jcoexp compare`", "main(['compare', 'out'])", setup=f"{MAIN}; {SWEEP}"),
    ]
