"""Several seeds of several methods: what each trial should be, keeping them going, and ranking them."""
