"""The text of each skill, which has an agent call modelbind and report what it says."""

_REFUSALS = """
If modelbind refuses, show the user its message and its fix, word for word. Do not do the work \
yourself, hand it to a subagent, or change the model or the config to get past a refusal."""

# By name: when to use it, and what to do.
_SKILLS = {
    "modelbind-execute-phase": (
        "Run a GSD phase with each agent on its configured model. Use to execute a planned phase.",
        """Take the phase number and any flags from the user's request; ask if there is no number.

1. Run `{program} execute-phase PHASE --dry-run` and show which model each plan gets.
2. Run `{program} execute-phase PHASE`. It can take hours. {long_commands}
3. Run `{program} receipts verify --phase PHASE` and report its verdict.

Only exit code 0 is success. On 75, a person or a wait is needed; the same command resumes.""",
    ),
    "modelbind-resolve": (
        "Show which model and CLI each agent gets, and why. Use for questions about model routing.",
        """Run `{program} resolve` for all agents, or `{program} resolve AGENT --explain` for the \
rule, file and line behind one. It starts nothing and writes nothing.

To give one agent a task, run `{program} run AGENT --prompt-file FILE`. {long_commands}""",
    ),
    "modelbind-receipts": (
        "Show which model ran and how far that is proven. Use to inspect or verify agent runs.",
        """Run `{program} receipts list`, then `{program} receipts show ID` for one run, or \
`{program} receipts verify` to judge the latest.

`runtime_enforced: unknown` is neither failure nor proof. What a model says about itself is not \
evidence, so report only what the receipt holds.""",
    ),
    "modelbind-doctor": (
        "Check the agent CLIs, logins and settings that could swap a model. Use when a run fails.",
        "Run `{program} doctor`, which changes nothing, and report each finding with its fix.",
    ),
}

NAMES = tuple(_SKILLS)


def skill_text(name: str, program: str, long_commands: str) -> str:
    description, steps = _SKILLS[name]
    steps = steps.format(program=program, long_commands=long_commands)
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{steps}\n{_REFUSALS}\n"
