"""The ledger of proved rules, and the built-in rules that it certifies."""
