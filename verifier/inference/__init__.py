"""Inference of preconditions and flags. It only proposes rules: the rule verifier proves each one."""
