"""What the module raises, beside TypeError and ValueError."""


class CompileError(RuntimeError):
    """nncc refused the model or a flag. The message is the compiler's."""


class RunError(RuntimeError):
    """Compiled code returned an error, or cannot run on this machine."""


class LoadError(RunError, OSError):
    """The system's loader refused the library."""


class SizeError(RunError, ValueError):
    """A size that varies is out of its range, past its bound, or at odds with another."""
