"""Co-design for detection in low light: a network is trained in turn with the lens and the ISP."""
