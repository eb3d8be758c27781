"""What continuous mode adds for film: eased pulls, refocusing without hunting, and tracking."""
