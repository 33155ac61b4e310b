"""Where Claude Code looks for skills."""

from router.lanes.adapter import Host
from router.lanes.claude.settings import config_dir
from router.lanes.skills import SkillPlaces


def places(host: Host) -> SkillPlaces:
    return SkillPlaces(
        shared=config_dir(host) / "skills",
        local=host.cwd / ".claude" / "skills",
        long_commands="Run it with the Bash tool's `run_in_background`, and wait for it to end.",
    )
