"""Answers the run's requests inside a worker process."""

import gc
import os
import pickle
import threading
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

from audit.errors import InputError
from audit.running.jobs import Job, OutOfMemoryError, Timing, TrialError, Trying
from audit.running.timing import time_trials
from audit.running.trial import configure_torch, run_trial, try_candidate
from audit.training.contract import UnusableError
from audit.training.lanes import CudaLane, Lane, find_devices, is_out_of_memory, open_lane
from audit.training.loop import DivergedError


class Server:
    def __init__(self, replies: BinaryIO) -> None:
        configure_torch()
        gc.freeze()  # the libraries' objects are many, and would be scanned again and again
        self._replies, self._sending = replies, threading.Lock()
        self._lanes: dict[int, Lane] = {}

    def accept(self, ticket: int, request: Any) -> None:
        """`request` is a `--device` value, a `Trying`, a `Timing`, or a `Job` with its device and lane."""
        if isinstance(request, str):
            self._answer(ticket, partial(find_devices, request))
        elif isinstance(request, Trying):
            self._answer(ticket, partial(try_candidate, request))
        elif isinstance(request, Timing):
            self._answer(ticket, partial(self._time, request))
        else:
            answer = partial(self._answer, ticket, partial(self._train, ticket, *request))
            if request[1].startswith("cuda"):
                threading.Thread(target=answer, daemon=True).start()
            else:
                answer()

    def _lane(self, device: str, number: int) -> Lane:
        if number not in self._lanes:
            self._lanes[number] = open_lane(device)
        return self._lanes[number]

    def _time(self, request: Timing) -> list[float]:
        return time_trials(
            request.jobs, [self._lane(request.device, number) for number in range(len(request.jobs))]
        )

    def _train(self, ticket: int, job: Job, device: str, number: int) -> Any:
        lane = self._lane(device, number)
        try:
            return run_trial(job, lane, partial(self._send, ticket, "epoch"))
        except Exception as error:
            if isinstance(lane, CudaLane):
                traceback.clear_frames(error.__traceback__)
                _recover(lane)
            raise

    def _answer(self, ticket: int, work: Callable[[], Any]) -> None:
        try:
            self._send(ticket, "result", work())
        except BaseException as error:
            self._send(ticket, "error", _portable(error))

    def _send(self, ticket: int, kind: str, value: Any) -> None:
        with self._sending:
            self._replies.write(pickle.dumps((ticket, kind, value)))
            self._replies.flush()


def _recover(lane: CudaLane) -> None:
    """Free a failed trial's memory. Some faults ruin the GPU for the whole process, which then ends."""
    try:
        lane.free_memory()
    except RuntimeError:
        traceback.print_exc()
        os._exit(1)


def _portable(error: BaseException) -> Exception:
    """The error as a class that the run can load without torch."""
    if isinstance(error, InputError):
        return error
    details = "".join(traceback.format_exception(error))
    if is_out_of_memory(error):
        return OutOfMemoryError("out of memory", details)
    first_line = (str(error).splitlines() or [""])[0]
    worded = isinstance(error, UnusableError | DivergedError | OSError)
    return TrialError(first_line if worded else f"{type(error).__name__}: {first_line}", details)
