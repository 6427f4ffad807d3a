"""The one exception that users are meant to see."""


class InputError(ValueError):
    """Bad input or usage. The command line prints the message once and exits with status 2."""
