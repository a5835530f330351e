"""The rule language: lexer, parser, syntax tree, type inference and preconditions."""
