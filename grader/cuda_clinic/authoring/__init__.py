"""For a lesson's author: scaffold it, release it, and prove what it claims. docs/authors.md describes the format."""
