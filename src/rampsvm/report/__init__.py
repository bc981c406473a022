"""A fit told to people: the phrases that the terminal and the page share, and the page."""
