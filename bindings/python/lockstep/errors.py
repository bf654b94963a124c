"""An exception for each status of the library."""


class Error(Exception):
    """Any failure of the library."""


class ArgumentError(Error, ValueError):
    """A bad argument, option or job."""


class ShapeError(Error, ValueError):
    """Shapes or value types that do not fit."""


class DataError(Error):
    """A data or model file that is missing or malformed."""


class OutOfMemoryError(Error, MemoryError):
    """Not enough host or device memory."""


class MismatchError(Error):
    """Two things that must agree do not: ranks, a job and its run, or weights and a model."""


class WriteError(Error, OSError):
    """A file or folder cannot be written."""


class DeviceError(Error):
    """A device is absent, or failed."""


class CommError(Error):
    """The transport failed. The communicator can only be closed."""


class DeadlineError(CommError, TimeoutError):
    """A wait passed its deadline."""


class NonFiniteError(Error, ArithmeticError):
    """A loss or gradient is infinite or not a number."""


class Interrupted(SystemExit):
    """Stopped on request, with a checkpoint. Uncaught, it exits with the program's status, 75."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.code = 75


BY_STATUS: dict[int, type[BaseException]] = {
    1: ArgumentError,
    2: ShapeError,
    3: DataError,
    4: OutOfMemoryError,
    5: MismatchError,
    6: WriteError,
    7: DeviceError,
    8: CommError,
    9: DeadlineError,
    10: NonFiniteError,
    11: Interrupted,
}
