"""Where Hermes looks for skills. It has no project folder, only a list of external ones."""

from router.lanes.base import Host, SkillPlaces
from router.lanes.hermes.settings import home


def places(host: Host) -> SkillPlaces:
    return SkillPlaces(
        shared=home(host) / "skills",
        local=host.cwd / ".modelbind" / "skills",
        registry=home(host) / "config.yaml",
        registry_key=("skills", "external_dirs"),
        long_commands=(
            "Run it with the terminal tool's `background`, and wait for it with the process tool. "
            "Do not use `delegate_task` in its place: that may ignore the model."
        ),
    )
