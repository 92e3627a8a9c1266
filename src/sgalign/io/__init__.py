"""Readers that give a Scene, and writers."""

from sgalign.io.formats import find_scenes, load, read, save
from sgalign.io.loaded import Loaded
from sgalign.io.native import SCENE_SUFFIX, decode_scene, encode_scene

__all__ = ["SCENE_SUFFIX", "Loaded", "decode_scene", "encode_scene", "find_scenes", "load", "read", "save"]
