"""What each kind of job asks for and does. A kind is one file, and an entry in `catalog`."""
