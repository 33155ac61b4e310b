"""Files in, one validated Config out. Every value remembers its file and key."""
