"""Telling people apart by their embeddings."""
