"""The student's work folder: its lessons, progress and start page, and the JupyterLab that opens it."""
