"""The formats that server and client share. Python 3.6, standard library; no network, no git."""

__version__ = "1.1.0"  # of everything: the wheel, the RPMs and the image read it from this line
