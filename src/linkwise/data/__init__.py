"""Frames, files, partitioned sources and result tables."""
