"""The names of the only operators whose Python objects may be outputs. A runtime needs them without the loader."""

STRING_LABELS, MAPS_OF_LABELS = "xruntime.Strings", "xruntime.ZipMap"
