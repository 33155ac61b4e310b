"""A scripted model provider and a scratch project, for running the real CLIs offline."""
