"""German and English: data, vocabulary, disguises and the training of their word-level ensemble."""
