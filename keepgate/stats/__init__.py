"""The test behind `beats`. It uses no floats, so every machine gets the same answer."""
