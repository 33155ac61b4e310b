"""Init payloads and skills, for people who work inside GSD and Hermes."""
