"""The real CLIs, led by a scripted model in a scratch home: the demo, the drill and the tests."""
