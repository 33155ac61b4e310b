"""Where Claude Code looks for skills."""

from router.lanes.base import Host, SkillPlaces
from router.lanes.claude.settings import config_dir


def places(host: Host) -> SkillPlaces:
    return SkillPlaces(
        shared=config_dir(host) / "skills",
        local=host.cwd / ".claude" / "skills",
        long_commands="Run it with the Bash tool's `run_in_background`, and wait for it to end.",
    )
