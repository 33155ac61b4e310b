"""The tap: a proxy that records which model each request asks for, and which one answers."""
