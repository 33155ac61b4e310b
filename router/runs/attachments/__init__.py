"""What is attached to a run while it lasts: the guards, the tap, a temporary HOME."""
