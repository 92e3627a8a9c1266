"""Readers that give a Scene, and writers."""

from sgalign.io.formats.native import SCENE_SUFFIX, decode_scene, encode_scene
from sgalign.io.loaded import Loaded
from sgalign.io.loading import find_scenes, load, read, save

__all__ = ["SCENE_SUFFIX", "Loaded", "decode_scene", "encode_scene", "find_scenes", "load", "read", "save"]
