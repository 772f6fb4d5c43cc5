"""The one exception that means "fix the input", as opposed to a fault in plumbsplat."""


class InputError(Exception):
    """Bad input. The message is one line that names the file or option, the cause and the remedy."""
