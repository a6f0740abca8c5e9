"""Move a thread's jobs into a helper process during a burst of small files.

Such files spend most of their time in Python, so threads would only queue for its lock.
"""

from contextlib import suppress

from srflow.jobs.helper import Helper, HelperDiedError, Work
from srflow.jobs.job import Job, Result
from srflow.jobs.streaming import Progress

#: More files at once would only take memory.
MOST_AT_ONCE = 8

#: A burst is this many jobs in a row that are this quick.
_BURST_JOBS, _QUICK_SECONDS = 30, 0.1


class Runner:
    """Runs the jobs of one thread: on that thread or, if it `offloads`, in a helper."""

    def __init__(self, *, offloads: bool) -> None:
        self._offloads = offloads
        self._quick_jobs = 0
        self._helper: Helper | None = None

    @property
    def is_in_burst(self) -> bool:
        """Whether a pause in the work should lead to a `rest`."""
        return bool(self._quick_jobs or self._helper)

    def run(self, work: Work, job: Job, progress: Progress) -> Result:
        """Return ``work(job, progress)``. Wherever that runs, `progress` runs on this thread.

        Raises
        ------
        HelperDiedError
        """
        if self._helper and self._helper.is_ready():
            try:
                return self._helper.run(work, job, progress)
            except HelperDiedError:
                self.rest()
                raise
        result = work(job, progress)
        self._quick_jobs = self._quick_jobs + 1 if result.seconds < _QUICK_SECONDS else 0
        if self._offloads and self._quick_jobs == _BURST_JOBS and not self._helper:
            with suppress(OSError):  # The system has no room for it, and it is not needed.
                self._helper = Helper(job.options)
        return result

    def rest(self) -> None:
        """Give the helper's memory back."""
        if self._helper:
            self._helper.close()
        self._quick_jobs, self._helper = 0, None
