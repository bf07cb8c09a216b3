"""Distilling a face detector from a teacher."""
