"""The passes over machine IR."""
