# Signed WGCNA with its search for a power; given "True", after Seurat has integrated the batches.
# See peers._ran for the files.
suppressPackageStartupMessages(library(WGCNA))

counts <- as.matrix(Matrix::readMM("counts.mtx"))
dimnames(counts) <- list(paste0("c", seq_len(nrow(counts))), paste0("g", seq_len(ncol(counts))))
batches <- split(seq_len(nrow(counts)), scan("batch.txt", quiet = TRUE))

if (commandArgs(TRUE)[1] == "True" && length(batches) > 1) {
  parts <- lapply(batches, function(cells) {
    Seurat::NormalizeData(Seurat::CreateSeuratObject(t(counts[cells, ])))
  })
  fewest <- min(lengths(batches))
  anchors <- Seurat::FindIntegrationAnchors(
    parts, anchor.features = colnames(counts), k.filter = min(200, fewest - 1)
  )
  joined <- Seurat::IntegrateData(anchors, k.weight = min(100, fewest %/% 4))
  values <- t(as.matrix(Seurat::GetAssayData(joined, assay = "integrated")))
} else {
  values <- log1p(counts / pmax(rowSums(counts), 1) * 1e4)
}

values <- values[, apply(values, 2, sd) > 0]
power <- pickSoftThreshold(values, networkType = "signed")$powerEstimate
if (is.na(power)) power <- 12  # WGCNA's advice for a signed network of many samples
found <- blockwiseModules(values, power = power, networkType = "signed", numericLabels = TRUE)$colors
modules <- found[colnames(counts)]
writeLines(as.character(ifelse(is.na(modules) | modules == 0, -1, modules)), "modules.txt")
