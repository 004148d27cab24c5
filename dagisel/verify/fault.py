"""What a verifier raises."""


class VerifyError(Exception):
    """A pass broke a rule of the form that it makes. The fault is the compiler's, never the input's."""
