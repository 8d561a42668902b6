"""Every public function and command, on a small and a large input that hold a default fit."""

from benchmarks.measure import Case, Input, line, simulated

# Cells × genes of the tissue, and of each of the cohort's three datasets.
SIZES = {"small": ((3_000, 80), (500, 400)), "large": ((50_000, 200), (10_000, 1_000))}

ON_TISSUE = """
jx.read(path)
jx.write(adata, 'a.h5ad')
jx.write(adata, 'a.zarr')
jx.pp.prepare(adata, min_cells_per_gene=5, min_cells_per_type=10, n_variable_genes=50)
jx.pp.cluster(adata[:, :].copy(), cell_type_key='cluster')
jx.tl.cssn(adata)
jx.tl.cssn(adata, method='paper')
jx.tl.cssn_held_out(adata)
jx.tl.cssn_recovered_difference(adata)
jx.cssn.estimate(jx.get.cssn_data(adata)).weights
x = adata.X[:2000].toarray(); jx.metrics.recovered_difference(np.zeros((2, x.shape[1], x.shape[1])), [x[::2], x[1::2]])
jx.tl.variable_edges(adata)
jx.tl.differential_edges(adata, 'cell_type', group='type1')
jx.tl.depth_free_correlation(adata)
jx.tl.rewiring(adata, modules=lists)
jx.tl.module_connectivity(adata, lists)
jx.tl.cts(adata)
jx.tl.wgcna(adata)
jx.tl.cscore(adata).degree()
jx.tl.csn(adata[:5000]).degree()
jx.tl.variable_degree(adata, groupby='cell_type')
jx.tl.hubs(adata)
jx.get.networks(adata).degree()
jx.get.networks(adata).correlation(cells=slice(1000))
jx.get.networks(adata).adjacency(cells=slice(1000))
jx.get.networks(adata).edge('gene1', 'gene2')
jx.get.networks(adata).edge_interval('gene1', 'gene2')
jx.get.networks(adata).edge_frequency('cell_type')
jx.get.networks(adata).predict(adata.obsm['spatial'][:100])
jx.get.networks(adata).predict_correlation(adata.obsm['spatial'][:100])
jx.get.scored(adata[:500], jx.get.networks(adata).correlation(slice(500)), 0.1).degree()
jx.metrics.edge_error(jx.get.networks(adata), adata.obsm['true_edges'])
jx.metrics.confusion(jx.get.networks(adata), adata.obsm['true_edges'])
jx.metrics.roc(jx.get.networks(adata), adata.obsm['true_edges'])
jx.io.write_edges(jx.get.networks(adata), 'a.parquet')
jx.io.group_edges(jx.get.networks(adata), groups=adata.obs['cell_type'])
jx.io.write_graphml(jx.io.to_networkx(jx.get.networks(adata)), 'a.graphml')
jx.io.write_table(adata.to_df(), 'a.csv'); jx.read('a.csv', genes_in='columns')
jx.run('$CONFIGS/quick_sweep.toml', overrides={'data.file': path, 'seeds': 0}, output=mkdtemp(dir='.'))
jx.cssn.posterior(adata.X[:1000].toarray(), np.ones((1000, 1)), np.eye(adata.n_vars)[None]).block_until_ready()
jx.report(adata, 'a.html')
draw(jx.pl.types(adata))
draw(jx.pl.edge(adata, 'gene1', 'gene2'))
draw(jx.pl.degree(adata, 'gene1'))
draw(jx.pl.values(adata, 'sclm_alpha'))
draw(jx.pl.module(adata, 'M1'))
draw(jx.pl.degree_violins(adata, 'gene1'))
draw(jx.pl.network_heatmap(adata))
draw(jx.pl.network_graph(adata))
draw(jx.pl.foreign_share(adata))
t = jx.tl.rewiring(adata, modules=lists); draw(jx.pl.rewiring(t)); draw(jx.pl.rewired_module(adata, '0', table=t))
draw(jx.pl.roc(curve))
jcoexp convert $INPUT -o a.zarr
jcoexp cssn $INPUT -o a.h5ad
jcoexp run $CONFIGS/quick_sweep.toml --set data.file=$INPUT --set seeds=0
jcoexp variable-edges $INPUT
jcoexp differential-edges $INPUT --groupby cell_type --group type1
jcoexp rewiring $INPUT
jcoexp module-connectivity $INPUT
jcoexp variable-degree $INPUT
jcoexp hubs $INPUT
jcoexp export edges $INPUT -o a.parquet
jcoexp export graph $INPUT -o a.graphml
jcoexp plot edge $INPUT gene1 gene2 -o a.png
jcoexp report $INPUT -o a.html
"""

ON_COHORT = """
jx.tl.sclm(adata)
jx.tl.sclm(adata, method='paper', n_modules=7)
jx.tl.sclm_held_out(adata)
import jax; jx.sclm.em(6).run(jax.random.key(0), jx.get.sclm_data(adata), 8).z.block_until_ready()
jx.tl.pca_programs(adata)
p = jx.get.programs(adata); jx.metrics.program_recovery(p.loadings, p.usage, p.loadings, p.usage); jx.metrics.replicating_programs(p.loadings, p.loadings)
jx.tl.sampler_diagnostics(adata)
jx.tl.score_modules(adata)
jx.tl.score_programs(adata, adata)
jx.tl.module_preservation(adata, lists)
jx.tl.wgcna_modules(adata)
jx.tl.ltmg_modules(adata)
jx.metrics.module_agreement(adata.var['module'], adata.X, adata.obs['batch'])
jx.tl.csn_modules(adata[:1500, :400])
jx.tl.enrich(adata, gene_sets=path + '.gmt')
jx.tl.module_clusters(adata)
jx.tl.cluster_markers(adata)
jx.tl.compare_scores(adata, groupby='batch')
jx.tl.compare_modules(adata, others={'other': adata})
jx.tl.survival(adata, bulk=adata[:500])
jx.get.modules(adata); jx.get.module_summary(adata); jx.get.gene_lists(adata)
jx.io.write_modules(adata, 'a.xlsx'); jx.io.read_table('a.xlsx')
jx.get.programs(adata).gene_lists(); jx.io.write_modules(adata, 'a.csv', use='programs')
jx.io.combine({'one': adata, 'two': adata})
jx.metrics.ari(adata.var['true_module'], adata.var['module'])
x = jx.metrics.gene_points(np.corrcoef(adata.varm['sclm_z'])); m = adata.var['module']; jx.metrics.dunn(x, m); jx.metrics.davies_bouldin(x, m); jx.metrics.calinski_harabasz(x, m)
jx.io.write_gmt(jx.io.read_gmt(path + '.gmt'), 'a.gmt')
jx.report(adata, 'cohort.html')
draw(jx.pl.latent(adata)); draw(jx.pl.convergence(adata)); draw(jx.pl.model_choice(adata))
draw(jx.pl.module_heatmap(adata))
draw(jx.pl.programs(adata)); draw(jx.pl.usages(adata))
draw(jx.pl.hub_network(adata, 'M1'))
draw(jx.pl.umap(adata))
draw(jx.pl.markers(adata))
draw(jx.pl.score_violins(adata, 'M1')); draw(jx.pl.score_means(adata))
draw(jx.pl.enrichment(jx.tl.enrich(adata, gene_sets=lists)))
draw(jx.pl.survival(jx.tl.survival(adata, bulk=adata[:500])))
t = jx.tl.compare_modules(adata, others={'other': adata}); draw(jx.pl.module_similarity(t)); draw(jx.pl.module_dendrogram(t))
draw(jx.pl.sweep(adata.obs[:500], metric='time', by=['batch', 'event']))
jcoexp sclm $INPUT -o a.h5ad
jcoexp score-modules $INPUT -o a.csv
jcoexp score-programs $INPUT --fitted $INPUT -o a.csv
jcoexp module-preservation $INPUT --modules $INPUT
jcoexp enrich $INPUT --gene-sets $INPUT.gmt
jcoexp module-clusters $INPUT
jcoexp cluster-markers $INPUT
jcoexp compare-scores $INPUT --groupby batch
jcoexp compare-modules $INPUT --others $INPUT.copy.h5ad
jcoexp survival $INPUT --bulk $INPUT
jcoexp export modules $INPUT -o a.gmt
jcoexp report $INPUT -o cohort.html
"""

ON_NOTHING = """
jx.simulate.paper_tissue(n_cells=N // 10)
jx.simulate.modular_tissue(n_cells=N, mean_count=1)
jx.simulate.artefact_tissue(n_cells=N, artefact='spill_over')
jx.simulate.null_tissue(n_cells=N)
jx.simulate.abundance_cohort(n_cells=N // 3)
jx.simulate.splatter_cohort(n_cells=N // 3)
jx.simulate.planted_modules(n_cells=N // 3)
jx.simulate.overlapping_programs(n_cells=N // 3)
"""

SETUP = (
    "import numpy as np; from tempfile import mkdtemp; "
    "adata = jx.read(path); draw = lambda ax: jx.pl.save(ax, 'a.png'); "
    "lists = {str(k): list(v) for k, v in adata.var.groupby('true_module').groups.items()}; "
    "curve = adata.obs.assign(fpr=0.1, tpr=0.8)[:500]"
)
GENE_SETS = "{f'set{k}': adata.var.sample(30, random_state=k).index for k in range(5000)}"


def inputs(size: str) -> tuple[Input, Input]:
    tissue, cohort = ("n_cells={}, n_genes={}".format(*shape) for shape in SIZES[size])
    return (
        simulated(
            f"fitted_tissue_{size}",
            f"modular_tissue({tissue}, n_types=8, mean_count=4, seed=23)",
            "jx.tl.cssn(adata); jx.tl.sclm(adata)",
        ),
        simulated(
            f"fitted_cohort_{size}",
            f"planted_modules({cohort}, strength=0.6, means=(0.05, 5), seed=23)",
            "jx.tl.sclm(adata); jx.tl.module_clusters(adata)",
            "adata.obs['time'] = 1 + abs(adata.obsm['true_activity'][:, 0])",
            "adata.obs['event'] = (adata.obsm['true_activity'][:, 1] > 0).astype(int)",
            f"jx.io.write_gmt({GENE_SETS}, path + '.gmt'); jx.write(adata, path + '.copy.h5ad')",
        ),
    )


def cases() -> list[Case]:
    found = [Case(f"small: `{code}`", code) for code in ("jcoexp devices", "jcoexp check")]
    for size, ((cells, _), _) in SIZES.items():
        for text, source in zip(
            (ON_TISSUE, ON_COHORT, ON_NOTHING), [*inputs(size), None], strict=True
        ):
            setup = SETUP if source else f"N = {cells}"
            found += [
                Case(f"{size}: `{code}`", code, source, setup) for code in text.strip().splitlines()
            ]
    return found


def table(rows: dict[str, list[str]]) -> list[str]:
    """A line a call, with its sizes side by side."""
    calls: dict[str, dict[str, list[str]]] = {}
    for name, (new, _, warm, peak, failure) in rows.items():
        size, _, call = name.replace("jx.", "").partition(": ")
        calls.setdefault(call, dict.fromkeys(SIZES, [""] * 3))[size] = [failure or new, warm, peak]
    return [
        "| Call | Small: new, s | warm, s | GB | Large: new, s | warm, s | GB |",
        "|---|--:|--:|--:|--:|--:|--:|",
        *(line([call, *sizes["small"], *sizes["large"]]) for call, sizes in calls.items()),
    ]
