"""The parts of the file reader. Commands call it through `comment_file`, which imports these only for a file."""
