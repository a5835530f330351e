"""The opcode table: operands, semantics and the encodings of each subtarget."""
