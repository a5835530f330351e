"""Machine IR: machine functions, liveness and the machine verifier."""
