"""git, processes and files. Nothing here knows of agents or models."""
