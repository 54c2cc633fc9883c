"""The command line. Each file of `commands/` is one subcommand."""
