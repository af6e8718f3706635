"""What can be known about a function without running it: its blocks, their order, and where values come from."""
