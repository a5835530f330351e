- id: verify
  name: prove rewrite rules
  description: Proves the changed rule files, searches for rewrite cycles, and checks the ledger.
  language: python
  language_version: python3.15
  entry: verify prove
  args: [--locked, --]
  files: (?i)\.opt$
  require_serial: true # One run sees all the files, and has workers of its own.
