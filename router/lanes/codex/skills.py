"""Where Codex looks for skills."""

from router.lanes.base import Host, SkillPlaces
from router.lanes.codex.settings import home


def places(host: Host) -> SkillPlaces:
    return SkillPlaces(
        shared=home(host) / "skills",
        local=host.cwd / ".agents" / "skills",
        long_commands=(
            "Your sandbox keeps other agents from the network and from git, so ask the user to "
            "approve running it outside the sandbox. Keep polling until it ends."
        ),
    )
