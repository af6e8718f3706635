"""The code that runs in the runner's child processes.

    runner --- fork server --- supervisor --- worker

The fork server imports the back end once and forks. It runs no student code, so every worker starts from the same
clean state in a few milliseconds. Each worker has a supervisor, which enforces its limits and clears up after it.
Everything ends when the runner's sockets close, even if the runner is killed.
"""
