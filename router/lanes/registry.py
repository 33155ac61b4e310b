"""The built-in lanes: one for each CLI that modelbind can run."""

from router.lanes import claude, codex, hermes

_BUILT_IN = (
    claude.LANE,
    codex.LANE,
    hermes.LANE,
)
CLIS = {spec.name: spec for spec in _BUILT_IN}
INHERIT_LANE = claude.LANE.name
"""The lane of an agent that is bound to `inherit`, when nothing else names one."""
