"""The logic of the commands: settings, inputs, git revisions, rule libraries and the ledger check."""
