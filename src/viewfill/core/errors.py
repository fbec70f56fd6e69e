"""The exception type for invalid user input."""


class InputError(ValueError):
    """A file, array or option is invalid. The message is one line that names it and the cause.

    The command line prints it without a traceback and exits with status 2. A parameter
    in backticks is printed as its option.
    """
