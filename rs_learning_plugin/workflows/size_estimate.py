from __future__ import annotations


def size_groups(scene_set, evidence, given, several, progress):
    return [(given or 64 * scene_set.images[0].pixel_side, evidence)]


USUAL_PIXELS = 48
