"""One module per command. Each imports its machinery late, so that `--help` is quick."""
