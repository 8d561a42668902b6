"""The list of commands. Each is loaded only when it is called, which keeps ``--help`` quick."""

from cyclopts import App, Group

import jcoexp as jx

MAIN = {
    "methods:demo": "Run both methods on simulated data, and save a result and a figure for each.",
    "methods:cssn": "Give every cell of a spatial slice its own gene network.",
    "methods:sclm": "Find gene modules that one or several count datasets share.",
    "experiments:run": "Run a config's unfinished trials. The status is 1 if any fails.",
    "experiments:compare": "Compare a run's settings: means, paired differences and ranks.",
    "experiments:devices": "List the devices that JAX sees.",
    "experiments:check": "Run both methods on a device and on the CPU. The status is 1 if they disagree.",
    "files:convert": "Read data of any format, filter or cluster it if asked, and save it as AnnData.",
    "files:export": "Write a result for other programs.",
}
ANALYSES = {
    "analyses:variable_degree": "List the genes whose degree varies most.",
    "analyses:hubs": "List the genes with the most edges.",
    "analyses:variable_edges": "Test which edges vary within a tissue.",
    "analyses:differential_edges": "Compare edges between groups.",
    "analyses:rewiring": "Test which modules are wired differently between groups.",
    "analyses:module_connectivity": "Measure modules' wiring in each cell.",
    "analyses:enrich": "Test modules or gene lists against a GMT file.",
    "analyses:module_clusters": "Cluster cells by module scores, with a UMAP.",
    "analyses:cluster_markers": "List the marker genes of clusters of cells.",
    "analyses:compare_scores": "Compare module scores or usages between groups.",
    "analyses:compare_modules": "Compare the modules of several fits.",
    "analyses:survival": "Relate a module's score to survival in a cohort.",
    "modules:score_modules": "Write every cell's score for every module, and print their coverage.",
    "modules:score_programs": "Write the usage of a fit's programs in other cells, and print their coverage.",
    "modules:module_preservation": "Test whether modules hold together in other data.",
    "analyses:plot": "Draw one plot of a result or of a table: jcoexp plot edge nets.h5ad Pak3 Grpr -o edge.png",
    "analyses:report": "Write one self-contained HTML page about a result or a sweep.",
}

app = App(
    name="jcoexp",
    help=jx.__doc__,
    version=jx.__version__,
    help_format="plaintext",
    result_action="return_value",
)
for group, commands in ((None, MAIN), (Group("Analyses of a result", sort_key=1), ANALYSES)):
    for place, summary in commands.items():
        name = place.partition(":")[2].replace("_", "-")
        app.command(f"jcoexp.cli.{place}", name=name, help=summary, group=group)
