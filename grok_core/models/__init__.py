"""The interface through which analyses see a network, and each kind of network behind it."""
