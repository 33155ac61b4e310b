"""What the executor and the verifier are told. It is the same on every lane."""

import re

from router.config.loader import Config
from router.config.locations import named_path
from router.engine.task import Task
from router.errors import ConfigError, FailureKind
from router.gsd.definitions import definition, prompt_file
from router.gsd.phases import Phase
from router.gsd.plans import names_in

EXECUTOR = """\
{{plan}}

Execute that plan, {{id}} of phase {{phase}}, in the current directory. An absolute \
path into another checkout of this project means the same file here.

Read it first, and then:
{{context}}

- Do its tasks in order, and run the checks that each one names.
- Never weaken, skip or delete a test to make it pass. A test that the plan wants red, for a later \
plan to turn green, must stay red, and is no failed self-check.
- Commit after each task, with hooks on, naming {{id}} in the subject. Stay on this branch. Do \
not push, stash or rewrite history.
- Change only what the plan needs. Delete only files that it lists. Leave STATE.md, ROADMAP.md, \
WINDOWS.md, config.json and modelbind.toml alone: progress is recorded for you. Add stubs, and \
problems outside the plan, to deferred-items.md beside it.
- Nobody can answer questions. {{checkpoints}}
- Last, write {{summary}}, in this form:

{{format}}
{{language}}
{{retry}}
{{agent}}
"""

# What GSD's commands read: its audit, `summary-extract`, `verify-summary` and `history-digest`.
SUMMARY = """\
```markdown
---
phase: <the name of the plan's folder>
plan: <its number in the phase>
status: complete
subsystem: <one word>
tags: []
provides: []
key-files:
  created: []
  modified: []
key-decisions: []
requirements-completed: []
duration: <N>min
completed: <YYYY-MM-DD>
---

# Phase <number> Plan <number>: <name> Summary

**<One line that says what now works>**

## Accomplishments

## Task Commits

## Deviations from Plan

## Self-Check: PASSED
```

- `requirements-completed` lists the ids from the plan's `requirements` that you met.
- Under Deviations from Plan, name each file that you left out, and each task that you did \
another way or whose check does not pass, and say why; or write "None".
- If the plan's objective is not met, write `status: failed` and `## Self-Check: FAILED`, and say \
why. Otherwise write nothing below `## Self-Check: PASSED`."""

VERIFIER = """\
{{summary}}

Write that report. Verify that phase {{phase}} reached its goal, in the current directory.

Read the plans and summaries in {{plan}}, and:
{{context}}

- Check the goal in ROADMAP.md, and each plan's must_haves and requirements, against the code. \
A summary is a claim, not evidence.
- Change no other file: that would void your verdict. Report a fault, and do not fix it.
- Begin the report with YAML front matter: `phase`, `verified` (the time), `score` (must-haves \
met, of all) and a `status` that is `passed`, `gaps_found` (list them under `gaps`) or \
`human_needed` (say what a person must check).
- Give each of the phase's requirements a row in a table: its id, whether it is met, and the \
evidence.
{{language}}
{{retry}}
{{agent}}
"""

AUTO = "At a checkpoint, approve a verification yourself and take a decision's first option. "
HALT = "If only a person can go on, put `status: halted` in the summary's front matter and stop."
LARGE_CONTEXT = 500_000


class Prompts:
    """Fills in the templates, which are read once so that no agent can change a later prompt."""

    def __init__(self, config: Config, phase: Phase, auto: bool) -> None:
        config.require_trusted()
        language = config.settings.response_language
        self._shared = {
            "phase": phase.number,
            "format": SUMMARY,
            "checkpoints": AUTO + HALT if auto else HALT,
            "language": f"- Write your reports in {language}.\n" if language else "",
        }
        self._templates = {"gsd-executor": _executor_template(config), "gsd-verifier": VERIFIER}
        self._roles = {
            agent: {"context": _context(config, phase, agent), "agent": definition(config, agent)}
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
    return prompt_file(path, name, config.source("executor_prompt"))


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
