"""What the kernel library raises for reasons other than its own bugs."""


class DeviceError(Exception):
    """The device cannot be used. The message says what to install or change."""


class ModelError(ValueError):
    """A model file, snapshot or corpus is malformed, or does not fit what it is used with."""
