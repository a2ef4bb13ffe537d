"""Khan, Shahid and Singh's white-box attacks on German BERT, and their two defences."""
