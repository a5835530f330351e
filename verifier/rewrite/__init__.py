"""The worklist rewriter that the combiner, the legaliser and the instruction selector share."""
