"""Interactions, id maps, readers, splits and the on-disk store."""
