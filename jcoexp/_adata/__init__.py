"""The one way into an AnnData: its values, genes, samples and places, and the stored results."""
