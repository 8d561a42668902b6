"""What the names in a table say about its columns and its orientation."""

import re
from collections.abc import Iterable


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_OF = r"([ ._-]?(ids?|names?|index|barcodes?|symbols?|label))?"
CELL_ID = _pattern(rf"(cells?|barcodes?|spots?|entity|object|obs){_OF}")
GENE_ID = _pattern(rf"(genes?|features?|symbol|(hgnc|mgi|ensembl|entrez)([ ._-]?gene)?|var){_OF}")
ID = _pattern(rf"#? ?({CELL_ID.pattern}|{GENE_ID.pattern}|id|name|index|row\.?names|unnamed: 0)")
"""The name of a column that identifies the rows."""

LABEL = _pattern(
    r".*(type|cluster|class|label|leiden|louvain|batch|sample|slice|section|region|[ ._-]id)s?"
    r"|fov|id|(entity|cluster|type|sample|cell)id"
)
"""A column whose numbers name groups, and are kept as text."""

CELL_TYPE = _pattern(r"cell[ ._-]?types?")

NOT_EXPRESSION = _pattern(
    r"(cell[ ._-]?)?(type|cluster|class|label|area|volume)|leiden|louvain|seurat_clusters|batch"
    r"|sample|slice|section|region|fov|.*[ ._-]id|total([ ._-]counts)?|n(count|feature)_\w+"
)
"""A numeric column that stands beside the genes or cells, and is none of them."""

TOTAL = _pattern(r"(grand )?totals?:?|sum")
DATE = _pattern(r"\d{1,2}-(mar|sep|oct|dec)|(mar|sep|oct|dec)-\d\d|\d{4}-\d\d-\d\d( 00:00:00)?")
"""What a spreadsheet makes of genes such as MARCH1 and SEPT2."""

_CELL = _pattern(r".*[ACGT]{12,}.*|(cell|spot)[ ._-]?\d+|\d{12,}|[a-p]{8}-\d+")
_GENE = _pattern(
    r"ENS[A-Z]*G\d{6,}(\.\d+)?|gene[ ._-]?\d+|blank[._-]?\d+|MT-\w+|HLA-\w+|(SLC|COL)\d+A\d+"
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
    ("spatial1", "spatial2", "spatial3"),
]


def coordinate_columns(columns: Iterable[str]) -> list[str]:
    """The columns named as x, y and perhaps z are, best of all as global positions."""
    plain = {name: re.sub(r"[\W_]", "", name).lower() for name in columns if len(name) < 40}
    plain = {name: text for name, text in plain.items() if re.search("[xyz]|spatial|image", text)}
    for patterns in [*([axis.format(letter) for letter in "xyz"] for axis in _AXES), *_NAMED_AXES]:
        x, y, z = ([name for name in plain if re.fullmatch(p, plain[name])] for p in patterns)
        if x and y:
            return [x[0], y[0], *z[:1]]
    return []


def look(names: Iterable[str]) -> int:
    """1 if names look like genes, −1 if like cells, and 0 if they say nothing."""
    sample = list(names)
    sample = sample[:: len(sample) // 5000 + 1]
    if sum(map(bool, map(_CELL.fullmatch, sample))) > len(sample) / 2:
        return -1
    return int(sum(map(bool, map(_GENE.fullmatch, sample))) >= max(2, len(sample) / 200))
