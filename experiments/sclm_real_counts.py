"""Figures 3 and 4 of Song et al. (2021) on public counts: cluster indices and enriched terms."""

from pathlib import Path

from common import CONFIGS, parser

import jcoexp as jx

GENE_SETS = {"go": "enrichr.GO_Biological_Process_2021.gmt", "reactome": "ReactomePathways.gmt"}
INDICES = ["calinski_harabasz", "dunn", "davies_bouldin", "n_modules"]
PEERS = [f"peers:{name}" for name in ("hotspot", "scenic", "wgcna")]
PEERS += [{"name": "peers:cnmf", "n_starts": 20}, {"name": "peers:wgcna", "seurat": True}]


def main(data: Path, output: Path, with_peers: bool) -> None:
    terms = [
        {"name": "enriched_terms", "gene_sets": str(data / "genesets" / file), "save_as": name}
        for name, file in GENE_SETS.items()
    ]
    others = [{"name": "sclm", "method": "adaptive"}, *(PEERS if with_peers else [])]
    config = CONFIGS / "papers" / "sclm_indices.toml"
    for file in sorted(data.glob("modules/*.h5ad")):
        changes = {"data.file": str(file), "metrics": INDICES + terms}
        print(file.stem, jx.run(config, output / file.stem, changes), sep="\n")
        changes["sweep.method"] = others
        print(jx.run(config, output / f"{file.stem}_others", changes))


if __name__ == "__main__":
    arguments = parser(__doc__, "sclm_real_counts")
    arguments.add_argument("--with-peers", action="store_true", help="run the tools in peers/")
    main(**vars(arguments.parse_args()))
