"""What a given command line does, for the programs that the guards know."""
