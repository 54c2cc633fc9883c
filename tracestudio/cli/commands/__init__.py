"""One file a subcommand, with a one-line docstring, `add_arguments(parser)` and `run(arguments)`."""
