"""The means of quarter hours, on the highest of which a demand charge is billed."""

QUARTER_HOUR_SECONDS = 900


class QuarterHours:
    """Follows the clock's quarter hours, as a utility's meter does.

    One that was seen only in part has the mean of that part, but a moment's draw is spread over
    half of it, so that it cannot pass for a peak.
    """

    def __init__(self) -> None:
        self._start = self._joules = self._seconds = 0.0

    def add(self, start: float, end: float, watts: float) -> list[tuple[float, float]]:
        """Count a steady draw. Returns the start and the mean watts of each that has ended."""
        ended = []
        while start < end:
            quarter = start - start % QUARTER_HOUR_SECONDS
            if quarter != self._start:
                ended += self.close()
                self._start = quarter
            until = min(end, quarter + QUARTER_HOUR_SECONDS)
            self._joules += watts * (until - start)
            self._seconds += until - start
            if until == quarter + QUARTER_HOUR_SECONDS:
                ended += self.close()
            start = until
        return ended

    def close(self) -> list[tuple[float, float]]:
        """End the present one early."""
        joules, seconds, self._joules, self._seconds = self._joules, self._seconds, 0.0, 0.0
        return [(self._start, joules / max(seconds, QUARTER_HOUR_SECONDS / 2))] if seconds else []
