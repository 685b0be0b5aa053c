"""What settings and spaces decide: networks, optimisers and schedules."""
