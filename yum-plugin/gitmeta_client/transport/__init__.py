"""Everything that uses the network: asking upstream, and fetching from a gitmeta source."""
