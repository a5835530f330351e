"""Infrastructure that is independent of rules and IR: diagnostics, files, processes and the disk cache."""
