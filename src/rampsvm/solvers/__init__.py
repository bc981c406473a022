"""One dual problem (`problem`), one interface to it (`solver`), and the engines behind that."""
