"""Readers that give a Scene, and writers."""
