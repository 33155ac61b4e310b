"""What the executor and the verifier are told. It is the same on every lane."""

import re
from pathlib import Path

from receipts.front_matter import decode
from receipts.records import Source
from router.config.loader import Config
from router.config.locations import named_path
from router.config.trust import is_private
from router.engine.task import Task
from router.errors import ConfigError, FailureKind
from router.gsd.phases import Phase
from router.gsd.plans import names_in
from router.system.files import real

EXECUTOR = """\
{{plan}}

Execute that plan, {{id}} of phase {{phase}}, in the current directory. An absolute \
path into another checkout of this project means the same file here.

Read it first, and then:
{{context}}

- Do its tasks in order, and run the checks that each one names.
- Commit after each task, with hooks on, naming {{id}} in the subject. Stay on this branch. Do \
not push, stash or rewrite history.
- Change only what the plan needs. Delete only files that it lists. Leave STATE.md, ROADMAP.md, \
config.json and modelbind.toml alone: progress is recorded for you.
- Nobody can answer questions. {{checkpoints}}
- Last, write {{summary}}: what you did, the files changed, any deviations, and a \
heading `## Self-Check: PASSED`. If anything is missing or a check fails, write \
`## Self-Check: FAILED` and say why.
{{language}}
{{retry}}
{{agent}}
"""

VERIFIER = """\
{{summary}}

Write that report. Verify that phase {{phase}} reached its goal, in the current directory.

Read the plans and summaries in {{plan}}, and:
{{context}}

- Check the goal in ROADMAP.md, and each plan's must_haves and requirements, against the code. \
A summary is a claim, not evidence.
- Change no other file.
- Begin the report with YAML front matter whose `status` is `passed`, `gaps_found` (list them \
under `gaps`) or `human_needed` (say what a person must check).
{{language}}
{{retry}}
{{agent}}
"""

AUTO = "At a checkpoint, approve a verification yourself and take a decision's first option. "
HALT = "If only a person can go on, put `status: halted` in the summary's front matter and stop."
LARGE_CONTEXT = 500_000
MAX_FILE_BYTES = 1024 * 1024


class Prompts:
    """Fills in the templates, which are read once so that no agent can change a later prompt."""

    def __init__(self, config: Config, phase: Phase, auto: bool) -> None:
        config.require_trusted()
        language = config.settings.response_language
        self._shared = {
            "phase": phase.number,
            "checkpoints": AUTO + HALT if auto else HALT,
            "language": f"- Write your reports in {language}.\n" if language else "",
        }
        self._templates = {"gsd-executor": _executor_template(config), "gsd-verifier": VERIFIER}
        self._roles = {
            agent: {"context": _context(config, phase, agent), "agent": _definition(config, agent)}
            for agent in self._templates
        }
        self._where = config.source("executor_prompt")

    def render(self, task: Task, retry: str = "") -> str:
        values = {
            "plan": str(task.file),
            "id": task.id,
            "summary": str(task.output),
            "retry": retry,
        }
        values |= self._shared | self._roles[task.agent]

        def fill(match: re.Match[str]) -> str:
            if match[1] not in values:
                fix = f"use one of {', '.join(values)}"
                message = f"the template names {match[0]}, which is unknown"
                raise ConfigError(FailureKind.BAD_TEMPLATE, message, fix=fix, where=self._where)
            return values[match[1]]

        # Not Jinja2, in which a `{%` or `{#` in a user's template would stop being text.
        return re.sub(r"\{\{ *(\w+) *\}\}", fill, self._templates[task.agent]).strip() + "\n"


def _executor_template(config: Config) -> str:
    if not (name := config.settings.executor_prompt):
        return EXECUTOR
    path = named_path(name, config.project, config.environ)
    return _read(path, name, config.source("executor_prompt"))


def _read(path: Path, name: str, where: Source | None) -> str:
    """The text of a file that becomes part of a prompt."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        message, fix = f"{name} cannot be read: {error.strerror}", "check the path"
        raise ConfigError(FailureKind.BAD_TEMPLATE, message, fix=fix, where=where) from None
    if len(data) > MAX_FILE_BYTES:
        message = f"{name} is larger than 1 MB"
        fix = "put the material in other files, and name them in this one"
        raise ConfigError(FailureKind.BAD_TEMPLATE, message, fix=fix, where=where)
    return decode(data)


def _context(config: Config, phase: Phase, agent: str) -> str:
    """A Markdown list of the files that the agent should read."""
    project, planning = config.project, phase.planning
    paths = [project / ".planning/PROJECT.md", planning / "PROJECT.md", planning / "STATE.md"]
    if agent == "gsd-verifier":
        paths += [planning / "ROADMAP.md", planning / "REQUIREMENTS.md"]
    paths += [project / "CLAUDE.md", project / "AGENTS.md"]
    large = config.settings.context_window >= LARGE_CONTEXT
    kinds = ("CONTEXT.md", "RESEARCH.md") if large else ("CONTEXT.md",)
    paths += [phase.directory / n for n in sorted(names_in(phase.directory)) if n.endswith(kinds)]
    names = [str(path.relative_to(project)) for path in dict.fromkeys(paths) if path.is_file()]
    for skill in config.settings.agent_skills.get(agent, ()):
        path = named_path(skill, project, config.environ) / "SKILL.md"
        if path.is_file():
            names.append(str(path) if skill.startswith("~") else f"{skill}/SKILL.md")
    return "\n".join(f"- {name}" for name in [*names, "the summaries of the plans it builds on"])


def _definition(config: Config, agent: str) -> str:
    """The text of the project's installed GSD agent. A worktree may lack the file itself."""
    file = min(config.project.glob(f".*/agents/{agent}.md"), default=None)
    if file is None:
        return ""
    name = str(file.relative_to(config.project))
    # A link to a shared copy of the same definition is usual. One to any other file is not.
    if real(file).name != file.name and is_private(file, config.project):
        raise ConfigError(
            FailureKind.UNTRUSTED_CONFIG,
            "an agent's definition cannot be a link to a secret, or to another file outside",
            where=Source(file=name),
            fix="replace the link with the definition itself",
        )
    # Its front matter names a model and tools, which are not its to choose here.
    body = re.sub(r"(?s)\A---.*?\n---", "", _read(file, name, None)).strip()
    return f"Your role, as this project defines it. Where it differs, the above wins.\n\n{body}"
