"""What the names in a table say about its columns and its orientation."""

import re
from collections.abc import Iterable


def _pattern(text: str) -> re.Pattern[str]:
    """Case is ignored, and ``~`` stands for a mark between words."""
    return re.compile(text.replace("~", "[ ._-]"), re.IGNORECASE)


_OF = r"(~?(ids?|names?|index|barcodes?|symbols?|label))?"
CELL_ID = _pattern(rf"(cells?|barcodes?|spots?|entity|object|obs){_OF}")
GENE_ID = _pattern(rf"(genes?|features?|symbol|(hgnc|mgi|ensembl|entrez)(~?gene)?|var){_OF}")
ID = _pattern(rf"#? ?({CELL_ID.pattern}|{GENE_ID.pattern}|id|name|index|row\.?names|unnamed: 0)")
"""The name of a column that identifies the rows."""
COSMX_ID = _pattern(r"(c_\d+_)?(\d+)_(\d+)")

LABEL = _pattern(
    r".*(type|cluster|class|label|leiden|louvain|batch|sample|slice|section|region|~id|ident)s?"
    r"|fov|id|(entity|cluster|type|sample|cell)id|(.*_snn_res|leiden|louvain)~.*|donor|patient"
)
"""A column whose numbers name groups, and are kept as text."""

CELL_TYPE = _pattern(r"cell~?types?")

_SHAPE = (
    "area|volume|perimeter|diameter|radius|width|height|length|eccentricity|solidity|circularity"
    "|elongation|anisotropy|orientation|aspect~?ratio|roundness|compactness|convexity|extent"
)
NOT_EXPRESSION = _pattern(
    # Groups and design
    r"(cell~?)?(type|cluster|class|label)|(?!wild).+~(id|ident|clusters?|type|labels?)|.*_snn_res\..*"
    r"|(leiden|louvain)(~.*)?|batch|sample|slice|section|region|fov|slide|donor|patient|replicate"
    r"|condition|time(point)?|age|sex|phase|bregma|in_tissue|array_(row|col)|clusters"
    # Quality control and scores, of Seurat, Scanpy, scater and the instruments
    r"|n(count|feature)(~.+)?|n~?(umis?|genes?|counts|reads|transcripts|cells)(~.+)?|sum|detected"
    r"|(percent|pct|log1p|log10|subsets|altexps|qc)[ ._].+|percent(mt|mito|ribo).*|log10genes.*"
    r"|.+~(percent|pct|frac|fraction|ratio|scores?\d*|probability|confidence|weight)|.*pseudotime"
    r"|total(~(counts|umis?|reads|features)([ ._](?!\d).+)?)?|size~?factors?|lib(rary)?~?size"
    r"|(transcript|umi|gene|read|barcode|nucleus|.*(probe|codeword|control))~?counts?|mito~?ratio"
    # Embeddings. PC1 and PCA3 also name genes, so they are left to `SERIES`.
    r"|(.*~)?(\w{0,6}umap|t~?sne|harmony|diffmap|phate|scvi|x_pca)~?(\d+|[xy])|(pca?|ic|dc|lsi)[ _]\d+"
    # Segmentation and stains
    rf"|(.*~|cell|nuc(leus|lear)?)?({_SHAPE})(~?\(?(px|[uµμ]m)\W?[23²³]?\)?)?|cell~size"
    r"|(min|max)~[xy]|[xy]~?(min|max)|(bbox|centroid)~\d|(mean|max|median)[ ._](?!ens)[a-z].+"
    r"|(dapi|polyt)(~.+)?|.+_high_pass|areashape~.+|(global|center|centroid)~z|z~(index|location)"
    # About genes, of featureCounts, RSEM, Salmon and Scanpy
    r"|chr(om(osome)?)?|start|end|strand|(gene|eff(ective)?)length|gc~content|(start|end)~position"
    r"|means|mean_counts|dispersions(_norm)?|variances(_norm)?|highly_variable(_\w+)?|basemean"
)
"""A numeric column that stands beside the genes or cells, and is none of them."""
SERIES = _pattern(r"(pca?|dc|ic)[.-]?(\d+)")
"""A component, if the series starts with 1 and 2 and has negative values."""

TOTAL = _pattern(r"(grand )?totals?:?|sum")
DATE = _pattern(r"\d{1,2}-(mar|sep|oct|dec)|(mar|sep|oct|dec)-\d\d|\d{4}-\d\d-\d\d( 00:00:00)?")
"""What a spreadsheet makes of genes such as MARCH1 and SEPT2."""

_CELL = _pattern(r".*[ACGT]{12,}.*|(cell|spot)~?\d+|\d{12,}|[a-p]{8}-\d+")
GENE = _pattern(
    r"ENS[A-Z]*G\d{6,}(\.\d+)?|gene~?\d+|blank[._-]?\d+|MT-\w+|HLA-\w+|(SLC|COL)\d+A\d+"
    r"|(RP[LS]|CD|IL|CCL|CXC[LR]|KRT|SOX|ZNF|ZFP|TMEM|GPR|CDH|WNT|FGF|GAD|HTR|IFIT|S100A)\d+[A-Z]?"
    r"|ACTB|GAPDH|B2M|MALAT1|VIM|PTPRC|EPCAM|PECAM1|PDGFR[AB]|GFAP|AQP4|MBP|SST|PVALB|VIP|MKI67"
)

_UNIT = r"(px|pixels?|um|µm|μm|mm|microns?)?"
_AXES = [
    rf"(cent(er|re|roid))?{{0}}global{_UNIT}|global{{0}}{_UNIT}",
    rf"(cell)?(cent(er|re|roid){{0}}|{{0}}cent(er|re|roid)){_UNIT}",
    rf"(spatial|sdim|coord|pos|position|loc)?{{0}}(coord|coordinate|pos|position|location)?{_UNIT}",
]
_NAMED_AXES = [
    ("pxlcolinfullres", "pxlrowinfullres", ""),
    ("imagecol", "imagerow", ""),
    ("x?spatial1", "x?spatial2", "x?spatial3"),
]
# A word x in a name. pandas and R also add _x and .x to a gene that two merged tables have.
_X = re.compile(r"(?<![^\W_a-z])X(?![^\W_])|^x(?=[\W_])|(?<=[\W_])x(?![^\W_])")
_MERGED = re.compile(r"[^\W_]*[A-Z\d][^\W_]*[._]x")
_NO_PLACE = _pattern(r"local|min|max|bbox|size|scale|offset|umap|sne|pca|fov")


def coordinate_columns(columns: Iterable[str]) -> tuple[list[str], set[str]]:
    """The columns of x, y and perhaps z, best of all global; and all that are named as axes are."""
    plain = {
        n: re.sub(r"[\W_]", "", n).lower() for n in columns if re.search("(?i)[xyz]|spa|ima", n)
    }
    found = []
    for patterns in [*([axis.format(letter) for letter in "xyz"] for axis in _AXES), *_NAMED_AXES]:
        x, y, z = ([name for name in plain if re.fullmatch(p, plain[name])] for p in patterns)
        found += [[x[0], y[0], *z[:1]]] if x and y else []
    others = []
    for name in plain:
        if (at := _X.search(name)) and not _MERGED.fullmatch(name):
            axes = [name[: at.start()] + chr(ord(at[0]) + k) + name[at.end() :] for k in range(3)]
            others += [[axis for axis in axes if axis in plain]] if axes[1] in plain else []
    places = [axes for axes in others if not _NO_PLACE.search(axes[0])]
    best = found[0] if found else places[0] if len(places) == 1 else []
    return best, {name for axes in found + others for name in axes}


def look(names: Iterable[str]) -> int:
    """1 if names look like genes, −1 if like cells, and 0 if they say nothing."""
    sample = list(names)
    sample = sample[:: len(sample) // 5000 + 1]
    if sum(map(bool, map(_CELL.fullmatch, sample))) > len(sample) / 2:
        return -1
    return int(sum(map(bool, map(GENE.fullmatch, sample))) >= max(2, len(sample) / 200))
