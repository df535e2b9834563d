"""Keeping a lab's code from the network, from the answers and from everything else on the machine."""
