"""Distilling a face encoder from a teacher."""
