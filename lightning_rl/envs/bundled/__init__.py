"""The ids of the envs that come with the library. Each env lies at the path by which recorded datasets name it."""
