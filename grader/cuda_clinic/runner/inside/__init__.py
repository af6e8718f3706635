"""The code on the far side of the process boundary.

    runner --- nursery --- keeper --- worker

The nursery imports the back end once and forks. It runs no student code, so every worker starts from the same clean
state in a few milliseconds. Each worker has a keeper, which enforces its limits and clears up after it. Everything
ends when the runner's sockets close, even if the runner is killed.
"""
