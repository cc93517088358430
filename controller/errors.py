"""The one error that is meant for a person rather than a debugger."""


class UserError(Exception):
    """Something the user can put right. The message is one line that names the cause."""
