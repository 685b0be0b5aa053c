"""The envs that come with the library."""
