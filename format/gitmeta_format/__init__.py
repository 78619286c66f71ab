"""The formats that server and client share. Python 3.6, standard library; no network, no git."""
