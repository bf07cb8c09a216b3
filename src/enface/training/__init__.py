"""Trainers and their networks. Everything here needs the `train` extra."""
