"""The errors that a user can act on."""


class InputError(ValueError):
    """Bad input. The message names the cause and the fix in a line or two; commands exit with status 2."""
