"""Exceptions and warnings.

Each passes its own argument on to `Exception`, so that it can be pickled out of a worker process.
"""

from .types import Finding, Report


class Error(Exception):
    """The base of kdlink's exceptions."""


class InputError(Error):
    """An input or a manifest is unreadable, damaged or unsupported."""


class UsageError(Error, ValueError):
    """The options make no sense, or select nothing."""


class DoesNotLinkError(Error):
    """The inputs cannot make one program."""


class RejectedError(Error):
    """The program has errors that `patch` cannot correct. They are among the findings of `report`."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return "\n".join(
            _describe(finding)
            for code_object in self.report["code_objects"]
            for finding in code_object["findings"]
            if finding["severity"] == "error"
        )


class KdlinkWarning(UserWarning):
    """The base of kdlink's warnings."""


class FindingWarning(KdlinkWarning):
    """`patch` corrected the program, but its `finding` says that something may still be wrong."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding

    def __str__(self) -> str:
        return _describe(self.finding)


class UnreadWarning(KdlinkWarning):
    """One input could not be read, or `patch` skipped a part. The rest was done all the same."""


def _describe(finding: Finding) -> str:
    """Put the rule after the headline, as the command does, since it is what `allow` takes."""
    headline, newline, details = finding["message"].partition("\n")
    return f"{headline} [{finding['rule']}]{newline}{details}"
