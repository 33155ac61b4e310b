"""The tap, what it reads from each API, and the scripted provider."""
