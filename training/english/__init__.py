"""TextShield in English, on Rotten Tomatoes sentences: the paper's section 5.5 and Table 10."""
