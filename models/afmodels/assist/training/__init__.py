"""Learning a DOE and its stereo network together (Baek and Heide 2021). Needs torch."""
