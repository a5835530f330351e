"""Lowers a proved rule to the matcher IR (`program`, `lowering`), and compiles that to Python (`compiler`)."""
