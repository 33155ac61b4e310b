"""For people who use GSD or Hermes: init payloads, the delegation channel, and skills."""
