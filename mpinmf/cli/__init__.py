"""The command line: a thin front over the API. Nothing heavy is imported until a command runs."""
