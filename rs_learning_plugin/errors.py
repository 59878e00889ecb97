"""The errors that reach users as a message rather than a traceback."""


class UserError(Exception):
    """Something the user can put right; the message names the cause and the remedy."""


class Cancelled(Exception):
    """The user stopped the job."""
