"""The values of cudaError_t that the stand-in returns."""

from enum import IntEnum


class Status(IntEnum):
    SUCCESS = 0
    INVALID_VALUE = 1
    MEMORY_ALLOCATION = 2
    INVALID_CONFIGURATION = 9
    INVALID_PITCH_VALUE = 12
    INVALID_SYMBOL = 13
    INVALID_CHANNEL_DESCRIPTOR = 20
    INVALID_MEMCPY_DIRECTION = 21
    INVALID_FILTER_SETTING = 26
    INVALID_NORM_SETTING = 27
    INVALID_DEVICE_FUNCTION = 98
    INVALID_DEVICE = 101
    INVALID_RESOURCE_HANDLE = 400
    ILLEGAL_STATE = 401
    ILLEGAL_ADDRESS = 700
    ASSERT = 710
    HOST_MEMORY_ALREADY_REGISTERED = 712
    HOST_MEMORY_NOT_REGISTERED = 713
    MISALIGNED_ADDRESS = 716
    LAUNCH_FAILURE = 719
    COOPERATIVE_LAUNCH_TOO_LARGE = 720
    NOT_SUPPORTED = 801
    STREAM_CAPTURE_UNSUPPORTED = 900
    STREAM_CAPTURE_INVALIDATED = 901
    GRAPH_EXEC_UPDATE_FAILURE = 910
    INVALID_CLUSTER_SIZE = 912


class Failure(Exception):
    """A call returns `status` to the program. A `reason` becomes a note, as programs often ignore the status."""

    def __init__(self, status: Status = Status.INVALID_VALUE, reason: str = "") -> None:
        self.status, self.reason = status, reason


def require(condition: object, status: Status = Status.INVALID_VALUE) -> None:
    if not condition:
        raise Failure(status)
