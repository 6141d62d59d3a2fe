"""Plans and packed weights in a folder, for `Runtime(path, cache=folder)`."""
