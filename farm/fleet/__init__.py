"""Ray and its nodes: choosing one, getting it ready and running an engine there. It knows no archive."""
