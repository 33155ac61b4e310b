"""Whether a verification report still covers its phase, or a plan has been merged since."""

from collections.abc import Mapping
from pathlib import Path

from router.phase.layout import PLAN_TRAILER, Layout
from router.phase.plans import VERIFICATION
from router.system.git import attempt


def is_outdated(report: Path, layout: Layout, environ: Mapping[str, str]) -> bool:
    def ask(*args: str) -> list[str]:
        return attempt(report.parent, *args, environ=environ).stdout.split()

    def newest(*which: str) -> list[str]:
        return ask("log", "-1", "--no-show-signature", "--format=%H", "--basic-regexp", *which)

    merges = f"--grep=^{PLAN_TRAILER}: {layout.key}/"
    # A verifier may well write the same report again, so its merge counts as well as the file.
    later = ["HEAD", "--not", *newest(f"{merges}{VERIFICATION}$")]
    if ask("ls-files", report.name) and not ask("diff", "--name-only", "HEAD", "--", report.name):
        later += newest("--", report.name)
    else:
        later.append(f"--since=@{int(report.stat().st_mtime)}")
    # Work that was squashed, or done without modelbind, shows only by its summary.
    new_summaries = ("--find-renames", "--diff-filter=A", *later, "--", "*SUMMARY.md")
    return bool(newest(merges, *later) or newest(*new_summaries))
