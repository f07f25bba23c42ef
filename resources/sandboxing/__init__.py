"""The parts of sandbox.py, which has the map."""
