"""Exports proved rules as SelectionDAG combines, from the matcher IR of `verifier.rewrite.matcher`."""
